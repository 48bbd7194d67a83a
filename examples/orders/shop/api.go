package shop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"time"

	ordersv1 "github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1"
	"github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1/ordersv1kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

const (
	maxBodyBytes   = 16 << 10
	maxCents       = 1_000_000_00
	publishTimeout = 20 * time.Second

	nameRule = "1 to 128 letters, digits or any of . _ @ -"
)

var name = regexp.MustCompile(`^[\pL\pN._@-]{1,128}$`)

// Order is the body of POST /orders.
type Order struct {
	Customer string `json:"customer"`
	Item     string `json:"item"`
	Cents    int64  `json:"cents"`
	Card     string `json:"card"`
}

// Receipt is the answer to an order that Kafka has stored.
type Receipt struct {
	OrderID string `json:"order_id"`
}

// NewAPI serves POST /orders. A client that gets no answer, or a 503, sends its
// order again with the same Idempotency-Key, and is charged once.
func NewAPI(publisher kpipe.Publisher, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		order, err := readOrder(w, r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}

		ctx, cancel := context.WithTimeout(r.Context(), publishTimeout)
		defer cancel()
		err = ordersv1kpipe.PublishCheckout(ctx, publisher, &ordersv1.Checkout{
			Placed:  order,
			Audited: &ordersv1.OrderAudited{OrderId: order.OrderId, Item: order.Item},
		})
		if err != nil {
			log.ErrorContext(ctx, "publish failed", "order", order.OrderId, "error", err)
			outcome := "the order was not placed"
			if errors.Is(err, kpipe.ErrOutcomeUnknown) {
				outcome = "the order may have been placed"
			}
			http.Error(w, outcome+": send it again with the same Idempotency-Key", http.StatusServiceUnavailable)
			return
		}

		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusAccepted)
		_ = json.NewEncoder(w).Encode(Receipt{OrderID: order.OrderId}) // a client that has left will ask again
	})
	return mux
}

func readOrder(w http.ResponseWriter, r *http.Request) (*ordersv1.OrderPlaced, error) {
	key := r.Header.Get("Idempotency-Key")
	if !name.MatchString(key) {
		return nil, errors.New("the Idempotency-Key header must be " + nameRule)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return nil, fmt.Errorf("read a body of up to %d bytes: %w", maxBodyBytes, err)
	}
	var order Order
	if err := json.Unmarshal(body, &order); err != nil {
		return nil, fmt.Errorf("the body must be JSON with customer, item, cents and card: %w", err)
	}
	switch {
	case !name.MatchString(order.Customer):
		return nil, errors.New("customer must be " + nameRule)
	case order.Item == "":
		return nil, errors.New("item is required")
	case order.Card == "":
		return nil, errors.New("card is required")
	case order.Cents <= 0 || order.Cents > maxCents:
		return nil, fmt.Errorf("cents must be from 1 to %d", maxCents)
	}
	return &ordersv1.OrderPlaced{
		// Two customers may pick one key, so the id holds both.
		OrderId:  order.Customer + "/" + key,
		Customer: order.Customer,
		Item:     order.Item,
		Cents:    order.Cents,
		Card:     order.Card,
	}, nil
}
