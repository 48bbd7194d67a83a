package shop_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1"
	"github.com/kpipe-go/kpipe/examples/orders/shop"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

const teapotJSON = `{"customer": "ada", "item": "teapot", "cents": 2500, "card": "visa"}`

// publisher keeps what it is given, and answers err.
type publisher struct {
	published []proto.Message
	err       error
}

func (p *publisher) Publish(_ context.Context, messages ...proto.Message) error {
	p.published = append(p.published, messages...)
	return p.err
}

func post(p *publisher, key, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(body))
	request.Header.Set("Idempotency-Key", key)
	response := httptest.NewRecorder()
	shop.NewAPI(p, quiet).ServeHTTP(response, request)
	return response
}

func TestADoubleSubmitPublishesOneID(t *testing.T) {
	var p publisher
	for range 2 {
		if got := post(&p, "1", teapotJSON); got.Code != http.StatusAccepted || got.Body.String() != `{"order_id":"ada/1"}`+"\n" {
			t.Fatalf("got %d %s", got.Code, got.Body)
		}
	}
	want := &ordersv1.Checkout{Placed: teapot("visa"), Audited: &ordersv1.OrderAudited{OrderId: "ada/1", Item: "teapot"}}
	if len(p.published) != 2 || !proto.Equal(p.published[0], want) || !proto.Equal(p.published[1], want) {
		t.Fatalf("published %v, want %v twice", p.published, want)
	}
}

func TestABadRequestPublishesNothing(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(teapotJSON, old, replacement, 1) }
	for _, c := range []struct{ key, body, want string }{
		{"", teapotJSON, "Idempotency-Key"},
		{"1", "teapot", "must be JSON"},
		{"1", with("ada", "ada/1"), "customer"},
		{"1", with("teapot", ""), "item"},
		{"1", with("visa", ""), "card"},
		{"1", with("2500", "-2500"), "cents"},
		{"1", with("teapot", strings.Repeat("tea", 10_000)), "too large"},
	} {
		var p publisher
		got := post(&p, c.key, c.body)
		if got.Code != http.StatusBadRequest || !strings.Contains(got.Body.String(), c.want) || len(p.published) > 0 {
			t.Errorf("got %d %q and %d events, want 400 with %q and none", got.Code, got.Body, len(p.published), c.want)
		}
	}
}

func TestAFailedPublishSaysWhatIsKnown(t *testing.T) {
	for want, err := range map[string]error{
		"was not placed":       errors.New("refused"),
		"may have been placed": fmt.Errorf("timed out: %w", kpipe.ErrOutcomeUnknown),
	} {
		got := post(&publisher{err: err}, "1", teapotJSON)
		if got.Code != http.StatusServiceUnavailable || !strings.Contains(got.Body.String(), want) {
			t.Errorf("got %d %q, want 503 with %q", got.Code, got.Body, want)
		}
	}
}
