package deadletter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
)

const (
	// One transaction holds no more than this, or else a single letter.
	transactionLetters = 20_000
	transactionBytes   = 4 << 20
	// Under a rate, a transaction holds the letters of so long a time.
	paceStep = 500 * time.Millisecond
	// maxFailures in a row end a run.
	maxFailures = 4
	// failurePause lets a run that has fenced this one get ahead.
	failurePause = 500 * time.Millisecond
)

// Redrive plans and sends, with no rate limit.
func Redrive(ctx context.Context, source Source, filter Filter) (Report, error) {
	box, err := Open(ctx, source)
	if err != nil {
		return Report{}, err
	}
	defer box.Close()
	plan, err := box.Plan(ctx, filter, nil)
	if err != nil {
		return Report{}, err
	}
	defer plan.Close()
	err = plan.Send(ctx, 0, nil)
	return plan.Report, err
}

// Send writes the waiting letters to the redrive topic, at most perSecond of
// them unless that is 0, and keeps the plan's Report current. It is called once.
//
// All runs for a group and topic share one transactional id. Each transaction
// follows a reading of the ledger, to its very end, by the producer that will
// write it. What others committed before that producer connected is then known,
// and if another has connected since, the commit fails. So no letter goes twice.
func (p *Plan) Send(ctx context.Context, perSecond float64, progress Progress) error {
	if len(p.waiting) == 0 {
		return nil
	}
	redrive, err := p.prepare(ctx)
	if err != nil {
		return err
	}
	step, pace := transactionLetters, rate.NewLimiter(rate.Inf, 0)
	if perSecond > 0 {
		step = int(min(max(perSecond*paceStep.Seconds(), 1), transactionLetters))
		pace = rate.NewLimiter(rate.Limit(perSecond), step)
	}
	newWriter := func() *kafka.Transactor {
		return kafka.NewTransactor(p.box.source.Settings, redrive.Name, redrive.MaxBytes())
	}
	writer := newWriter()
	defer func() { writer.Close() }()

	total := int64(p.Waiting)
	for failures := 0; len(p.waiting) > 0; {
		if progress != nil {
			progress(total-int64(p.Waiting), total)
		}
		count := p.nextCount(step)
		if err := pace.WaitN(ctx, count); err != nil {
			return err
		}
		batch, sending, err := p.nextBatch(ctx, writer, count)
		if err != nil {
			return err
		}
		if sending > 0 {
			// An interruption lets this transaction end, so that the count is right.
			err = writer.Write(context.WithoutCancel(ctx), []record.Batch{batch}, nil, nil)
		}
		if err == nil {
			p.waiting, p.Waiting, p.Sent, failures = p.waiting[sending:], p.Waiting-sending, p.Sent+sending, 0
			continue
		}
		if failures++; failures == maxFailures || kafka.IsPermanent(err) || errors.Is(err, kafka.ErrOutcomeUnknown) {
			return fmt.Errorf("write %d letters to %s: %w. Another redrive may be running. It is safe to run this one again", sending, redrive.Name, err)
		}
		writer.Close()
		writer = newWriter() // the old one would take repeated fencing for a twin service
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(failures) * failurePause):
		}
	}
	if progress != nil {
		progress(total, total)
	}
	return nil
}

// prepare makes or checks the redrive topic, and has the ledger follow all its partitions.
func (p *Plan) prepare(ctx context.Context) (admin.Topic, error) {
	ctx, cancel := patiently(ctx)
	defer cancel()
	_, needs := p.largest()
	roomy := p.source
	roomy.Config = map[string]string{"max.message.bytes": strconv.Itoa(max(p.source.MaxBytes(), p.box.letters.MaxBytes(), needs))}
	helper, cluster := admin.Helper{Name: p.RedriveTopic, Mirrored: true}, p.box.source.Cluster
	topics, err := cluster.HelperTopics(ctx, roomy, helper)
	if err != nil {
		return admin.Topic{}, err
	}
	redrive := topics[helper.Name]
	if err := errors.Join(p.checkRoom(redrive), cluster.Fit(ctx, p.source, helper, redrive)); err != nil {
		return admin.Topic{}, err
	}
	// The client would not learn of added partitions by asking for their offsets.
	for looks := 0; redrive.Partitions < p.source.Partitions; looks++ {
		if !kafka.Pause(ctx, looks) {
			return admin.Topic{}, fmt.Errorf("wait for the new partitions of %s: %w", helper.Name, context.Cause(ctx))
		}
		if redrive, err = p.box.describe(ctx, helper.Name); err != nil {
			return admin.Topic{}, err
		}
	}
	reader := p.box.newReader(redrive)
	if earlier := p.ledger.reader; earlier != nil && earlier.topic.ID == redrive.ID {
		maps.Copy(reader.next, earlier.next)
	}
	p.ledger.reader = reader
	return redrive, nil
}

func (p *Plan) nextCount(most int) int {
	size := 0
	for i, it := range p.waiting {
		if size += it.entry.length; i == most || i > 0 && size > transactionBytes {
			return i
		}
	}
	return len(p.waiting)
}

// nextBatch connects writer, and drops those of the next count letters that are
// no longer to be sent. The rest stay at the head of p.waiting, and are in batch.
func (p *Plan) nextBatch(ctx context.Context, writer *kafka.Transactor, count int) (batch record.Batch, sending int, err error) {
	connecting, cancel := patiently(ctx)
	defer cancel()
	if _, err := kafka.Retry(connecting, func() (struct{}, error) { return struct{}{}, writer.Connect(connecting) }); err != nil {
		return nil, 0, err
	}
	if err := p.ledger.advance(ctx, kafka.Latest); err != nil {
		return nil, 0, err
	}
	ends, err := p.box.offsets(ctx, p.box.letters, kafka.Latest)
	if err != nil {
		return nil, 0, err
	}
	if err := p.newest.advance(ctx); err != nil {
		return nil, 0, err
	}

	var kept []item
	for _, it := range p.waiting[:count] {
		if !p.leaveOut(it) {
			kept = append(kept, it)
		}
	}
	p.waiting = p.waiting[count-len(kept):]
	p.Waiting = len(p.waiting)
	copy(p.waiting, kept)

	header := formatEnds(ends)
	for _, it := range kept {
		value, err := p.spool.get(it.entry)
		if err != nil {
			return nil, 0, err
		}
		batch = appendEntry(batch, p.RedriveTopic, it.partition, value, header)
	}
	return batch, len(kept), nil
}

func appendEntry(batch record.Batch, topic string, partition int32, value, ends []byte) record.Batch {
	b := record.Begin(batch, nil, value)
	b.At(partition, 0)
	b.Header(endsHeader, ends)
	batch, _ = b.End(topic)
	return batch
}
