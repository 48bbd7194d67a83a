package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/examples/orders/shop"
)

// scene is one customer's order.
type scene struct {
	story   string
	key     string
	order   shop.Order
	submits int
}

var script = []scene{
	{"an ordinary order", "1001", shop.Order{Customer: "ada", Item: "teapot", Cents: 25_00, Card: "visa"}, 1},
	{"submitted twice", "1002", shop.Order{Customer: "ben", Item: "kettle", Cents: 49_90, Card: "visa"}, 2},
	{"the gateway times out", "1003", shop.Order{Customer: "cho", Item: "grinder", Cents: 120_00, Card: shop.FlakyCard}, 1},
	{"a bad card", "1004", shop.Order{Customer: "dev", Item: "samovar", Cents: 310_00, Card: shop.DeclinedCard}, 1},
	{"after the corrupt record", "1005", shop.Order{Customer: "ada", Item: "mug", Cents: 8_50, Card: "visa"}, 1},
}

// play places the script's orders and returns their ids. Before the last, it
// writes a corrupt record under the same key.
func (d *Demo) play(ctx context.Context, url string) ([]string, error) {
	ids := make([]string, len(script))
	for i, s := range script {
		if i == len(script)-1 {
			if err := d.corrupt(ctx, s.order.Customer); err != nil {
				return nil, fmt.Errorf("write the corrupt record: %w", err)
			}
		}
		for range s.submits {
			receipt, err := submit(ctx, url, s)
			if err != nil {
				return nil, fmt.Errorf("place order %s: %w", s.key, err)
			}
			ids[i] = receipt.OrderID
		}
	}
	return ids, nil
}

var corruptValue = []byte("\xff\xff not protobuf")

func (d *Demo) corrupt(ctx context.Context, customer string) error {
	return d.cluster.client.ProduceSync(ctx, &kgo.Record{
		Topic:   d.Prefix() + placedTopic,
		Key:     []byte(customer),
		Value:   corruptValue,
		Headers: []kgo.RecordHeader{{Key: "kpipe-type", Value: []byte("orders.v1.OrderPlaced")}},
	}).FirstErr()
}

func submit(ctx context.Context, url string, s scene) (receipt shop.Receipt, err error) {
	body, err := json.Marshal(s.order)
	if err != nil {
		return receipt, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/orders", bytes.NewReader(body))
	if err != nil {
		return receipt, err
	}
	request.Header.Set("Idempotency-Key", s.key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return receipt, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return receipt, err
	}
	if response.StatusCode != http.StatusAccepted {
		return receipt, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	err = json.Unmarshal(body, &receipt)
	return receipt, err
}
