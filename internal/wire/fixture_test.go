package wire

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire/internal/gen/testpb"
)

var input = &Origin{Group: "billing", Topic: "orders", Event: "shop.OrderPlaced", HasID: true, ID: ID{1, 2, 3}}

func order() *testpb.Order {
	return &testpb.Order{
		EventId:    "0b8f6c1e-55d2-4c7a-9f30-6a1d2e3f4b5c",
		OrderId:    "order-0000000000012345",
		CustomerId: "customer-00000000678",
		Items: []*testpb.Item{
			{Sku: "sku-kettle-steel-17", Quantity: 1, Cents: 4999},
			{Sku: "sku-teapot-glass-08", Quantity: 2, Cents: 2450},
			{Sku: "sku-teacup-china-42", Quantity: 6, Cents: 799},
		},
		TotalCents: 14693,
		Currency:   "EUR",
		PlacedAt:   &timestamppb.Timestamp{Seconds: 1_790_000_000, Nanos: 123_000_000},
	}
}

func entry(id, account string) *testpb.Entry {
	return &testpb.Entry{Meta: &testpb.Entry_Meta{Id: id, Account: account}}
}

func pathIn(message proto.Message, dotted string) (path schema.FieldPath) {
	at := message.ProtoReflect().Descriptor()
	for _, name := range strings.FieldsFunc(dotted, func(r rune) bool { return r == '.' }) {
		field := at.Fields().ByName(protoreflect.Name(name))
		path, at = append(path, field), field.Message()
	}
	return path
}

func eventOf(message proto.Message, key, id string, topics ...string) *schema.Event {
	return &schema.Event{
		Message: message.ProtoReflect().Descriptor(), Topics: topics,
		Key: pathIn(message, key), DedupID: pathIn(message, id),
	}
}

func staging(topic string) Destination { return Destination{"stg." + topic, 1000} }

func encoderOf(event *schema.Event) *Encoder {
	return NewEncoder(&schema.Output{Message: event.Message, Parts: []schema.Part{{Event: event}}}, staging)
}

func settlementEncoder() *Encoder {
	ledger := eventOf(&testpb.Entry{}, "meta.account", "meta.id", "ledger")
	bundle := (&testpb.Settlement{}).ProtoReflect().Descriptor()
	return NewEncoder(&schema.Output{Message: bundle, Parts: []schema.Part{
		{Field: bundle.Fields().ByName("refund"), Event: ledger},
		{Field: bundle.Fields().ByName("entries"), Event: ledger},
		{Field: bundle.Fields().ByName("note"), Event: eventOf(&testpb.Item{}, "", "", "notes")},
		{Field: bundle.Fields().ByName("order"), Event: eventOf(&testpb.Order{}, "order_id", "event_id", "orders", "audit")},
	}}, staging)
}

func encode(t *testing.T, e *Encoder, message proto.Message, origin *Origin) []record.Record {
	t.Helper()
	batch, err := e.Append(nil, &Scratch{}, message, nil, origin)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(batch.All())
}

func marshal(t testing.TB, message proto.Message) []byte {
	t.Helper()
	b, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// headersOf gives each header as name=value, or as just its name if it is null.
func headersOf(r record.Record) (headers []string) {
	for name, value := range r.Headers() {
		if value == nil {
			headers = append(headers, string(name))
		} else {
			headers = append(headers, string(name)+"="+string(value))
		}
	}
	return headers
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error is %v, want one with %q", err, part)
		}
	}
}
