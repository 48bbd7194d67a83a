// Command orders is a small shop built on kpipe, and the model of a project.
//
// By default it places a few orders, reads from Kafka what became of them,
// checks that the money adds up, and exits. With -serve it takes orders over
// HTTP until it is stopped. It uses the cluster in KPIPE_BROKERS, or else starts
// an embedded broker.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/kpipe-go/kpipe/examples/orders/demo"
	"github.com/kpipe-go/kpipe/examples/orders/shop"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	"github.com/kpipe-go/kpipe/runtime/kpipetest/broker"
)

func main() {
	stayUp := flag.Bool("serve", false, "take orders over HTTP until stopped, in place of the demo")
	addr := flag.String("addr", "127.0.0.1:8080", "where -serve listens")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "orders: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*stayUp, *addr); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(stayUp bool, addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if brokers := os.Getenv("KPIPE_BROKERS"); brokers != "" {
		fmt.Printf("Using Kafka at %s.\n", brokers)
	} else {
		embedded, err := broker.Start()
		if err != nil {
			return err
		}
		defer embedded.Close()
		if err := os.Setenv("KPIPE_BROKERS", strings.Join(embedded.Addrs(), ",")); err != nil {
			return err
		}
		fmt.Println("Using an embedded broker. Set KPIPE_BROKERS to use your own Kafka.")
	}

	cfg, err := kpipekafka.ConfigFromEnv()
	if err != nil {
		return err
	}
	cfg.Partitions = cmp.Or(cfg.Partitions, 3)
	if stayUp {
		return serve(ctx, cfg, addr)
	}
	return runDemo(ctx, cfg)
}

func serve(ctx context.Context, cfg kpipekafka.Config, addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -addr", err)
	}
	if os.Getenv("KPIPE_CREATE_TOPICS") == "" {
		cfg.CreateTopics = kpipekafka.CreateAll
	}
	cfg.Logger = slog.Default()
	fmt.Printf(`
Place an order. Send it twice, or try the cards %q and %q:

  curl http://%s/orders -H 'Idempotency-Key: 1001' \
    -d '{"customer": "ada", "item": "teapot", "cents": 2500, "card": "visa"}'

`, shop.FlakyCard, shop.DeclinedCard, listener.Addr())
	return runShop(ctx, cfg, listener, new(shop.Analytics))
}

func runDemo(ctx context.Context, cfg kpipekafka.Config) (err error) {
	if protocol := cfg.Kafka["security.protocol"]; protocol != "" && !strings.EqualFold(protocol, "plaintext") {
		return errors.New("the demo reads back without TLS or SASL: use a plaintext cluster, or -serve")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	d, err := demo.New(cfg.Brokers, cfg.Prefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close(ctx)) }()

	cfg.Prefix, cfg.TopicMap, cfg.GroupMap = d.Prefix(), nil, nil
	cfg.CreateTopics, cfg.Start = kpipekafka.CreateAll, kpipekafka.StartEarliest
	cfg.Logger = d.Logger()
	delete(cfg.Kafka, "group.instance.id") // A static member never leaves, so its group could not be deleted.
	return d.Run(ctx, os.Stdout, "http://"+listener.Addr().String(),
		func(ctx context.Context, analytics *shop.Analytics) error {
			return runShop(ctx, cfg, listener, analytics)
		})
}
