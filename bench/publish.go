package main

import (
	"context"
	"errors"

	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// publish lets a program's callers publish sales for the trial's span, and times
// the second half. Both topics must hold exactly the sales that it says it published.
func (h harness) publish(ctx context.Context, t trial) (results.Sample, error) {
	if err := h.cluster.createTopics(ctx, workload.Partitions, t.job.Receipts); err != nil {
		return results.Sample{}, err
	}
	var publisher *process
	var used meter
	var stopped int64
	err := h.serve(ctx, t.entrant.program, t.job, func(child *process) (err error) {
		publisher, used.pid = child, child.Cmd.Process.Pid
		stopped, err = h.awaitSpan(ctx, t, child, &used, func(int64) bool { return false })
		return err
	})
	if err != nil {
		return results.Sample{}, err
	}
	published, err := publisher.logged(ctx, workload.Published)
	if err != nil {
		return results.Sample{}, err
	}

	var rightPayments, rightReceipts answers
	var bytes int
	for sequence := range published.Sequence {
		sale := workload.Sale(sequence)
		payment, paymentErr := sale.Payment.MarshalVT()
		receipt, receiptErr := sale.Receipt.MarshalVT()
		if err := errors.Join(paymentErr, receiptErr); err != nil {
			return results.Sample{}, err
		}
		key := []byte(sale.Payment.CustomerId)
		rightPayments = append(rightPayments, answer{digest: digest(key, payment)})
		rightReceipts = append(rightReceipts, answer{digest: digest(key, receipt)})
		bytes += len(payment) + len(receipt)
	}
	payments, receipts := newAudit(t.job.Variant, rightPayments), newAudit(t.job.Variant, rightReceipts)
	receipts.headers = headersOf(workload.ReceiptType, 0)
	if err := errors.Join(h.checkAll(ctx, t.job.Output, payments), h.checkAll(ctx, t.job.Receipts, receipts)); err != nil {
		return results.Sample{}, err
	}
	return timeOutput(newPace(payments.paid, stopped), 0.5, &used, 1, int64(bytes)/max(published.Sequence, 1))
}
