package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1"
	"github.com/kpipe-go/kpipe/examples/orders/shop"
)

// corruptID stands for the corrupt record, which has no id.
const corruptID = ""

// entry is what Kafka holds about one order.
type entry struct {
	placed, audited, mails int
	withdrawn, deposited   int64
	attempt                string
	deadLetters            map[string]string // the reason, by group
}

// books holds the entries by order id.
type books map[string]*entry

func (b books) of(orderID string) *entry {
	if b[orderID] == nil {
		b[orderID] = &entry{deadLetters: map[string]string{}}
	}
	return b[orderID]
}

func readBooks(ctx context.Context, c *cluster) (books, error) {
	b := books{}
	return b, errors.Join(
		each(ctx, c, placedTopic, func(e *ordersv1.OrderPlaced, _ *kgo.Record) { b.of(e.OrderId).placed++ }),
		each(ctx, c, auditTopic, func(e *ordersv1.OrderAudited, _ *kgo.Record) { b.of(e.OrderId).audited++ }),
		each(ctx, c, "mail-sent", func(e *ordersv1.MailSent, _ *kgo.Record) { b.of(e.OrderId).mails++ }),
		each(ctx, c, "deposits", func(e *ordersv1.Deposit, _ *kgo.Record) { b.of(e.OrderId).deposited += e.Cents }),
		each(ctx, c, "withdrawals", func(e *ordersv1.Withdrawal, r *kgo.Record) {
			b.of(e.OrderId).withdrawn += e.Cents
			b.of(e.OrderId).attempt = header(r, shop.AttemptHeader)
		}),
		each(ctx, c, placedTopic+".DLT", func(e *ordersv1.OrderPlaced, r *kgo.Record) {
			group := strings.TrimPrefix(header(r, "kafka_dlt-original-consumer-group"), c.prefix)
			b.of(e.OrderId).deadLetters[group] = header(r, "kafka_dlt-exception-message")
		}),
	)
}

// each visits a topic's events. The corrupt record is visited as an empty one.
func each[T any, Event interface {
	*T
	proto.Message
}](ctx context.Context, c *cluster, topic string, visit func(Event, *kgo.Record)) error {
	records, err := c.read(ctx, topic)
	if err != nil {
		return err
	}
	for _, r := range records {
		event := Event(new(T))
		if !bytes.Equal(r.Value, corruptValue) {
			if err := proto.Unmarshal(r.Value, event); err != nil {
				return fmt.Errorf("decode offset %d of %s: %w", r.Offset, r.Topic, err)
			}
		}
		visit(event, r)
	}
	return nil
}

func header(r *kgo.Record, key string) string {
	for _, h := range r.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

// due is what the scene's customer should pay.
func (s scene) due() int64 {
	if s.order.Card == shop.DeclinedCard {
		return 0
	}
	return s.order.Cents
}

// check compares the books with the script, whose orders got orderIDs.
func (b books) check(orderIDs []string) error {
	var faults []error
	expect := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	for i, s := range script {
		id, e := orderIDs[i], b.of(orderIDs[i])
		expect(e.withdrawn == s.due() && e.deposited == s.due(),
			"%s: %s withdrawn and %s deposited, want %s", id, money(e.withdrawn), money(e.deposited), money(s.due()))
		expect(e.placed == s.submits && e.audited == s.submits,
			"%s: placed %d and audited %d times, want %d", id, e.placed, e.audited, s.submits)
		expect(e.mails == 1, "%s: %d mails, want 1", id, e.mails)
		_, dead := e.deadLetters["billing"]
		expect(dead == (s.due() == 0), "%s: dead-lettered is %t, want %t", id, dead, !dead)
	}
	expect(len(b.of(corruptID).deadLetters) == 2, "the corrupt record was not dead-lettered by both billing and mail")
	expect(len(b) == len(script)+1, "Kafka holds orders that nobody placed")
	return errors.Join(faults...)
}
