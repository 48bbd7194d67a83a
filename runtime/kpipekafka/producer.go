package kpipekafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/publish"
)

// producers numbers the producers of this process, which share an instance id.
var producers atomic.Int64

// Producer is a kpipe.Publisher on Kafka. One is enough for a whole process:
// it is safe for concurrent use, and concurrent atomic calls share a transaction.
type Producer struct {
	publisher    *publish.Publisher
	closeCluster func()
}

// NewProducer returns once a broker has answered. Topics are checked when an
// event is first published to them. ctx bounds only this call.
func NewProducer(ctx context.Context, config Config) (*Producer, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	settings, cluster, err := config.connect(ctx)
	if err != nil {
		return nil, err
	}
	publisher := publish.New(publish.Config{
		Settings: settings, Cluster: cluster, Names: config.names(),
		TransactionalID: fmt.Sprintf("%skpipe-publisher.%s.%d", config.Prefix, config.InstanceID, producers.Add(1)),
	})
	return &Producer{publisher, sync.OnceFunc(cluster.Close)}, nil
}

// Publish implements kpipe.Publisher; call it through the generated Publish
// functions. It gives up after 30 seconds, or when ctx ends. One call may hold 128 MiB.
func (p *Producer) Publish(ctx context.Context, messages ...proto.Message) error {
	return p.publisher.Publish(ctx, messages...)
}

// Close refuses new calls and waits for those under way. If ctx ends first,
// they fail, and Close returns an error.
func (p *Producer) Close(ctx context.Context) error {
	defer p.closeCluster()
	return p.publisher.Close(ctx)
}
