package testbed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// startTimeout allows for the first start, which downloads Kafka.
const startTimeout = 10 * time.Minute

// Cluster is Apache Kafka on loopback. Calls for different nodes may run at once.
type Cluster struct {
	script, dir string
	settings    []string
	ports       []int
	nodes       []*Process
}

// StartCluster returns once every node listens. Node i has the id i+1, and its
// data in dir. Several nodes replicate each topic to all, need a majority to
// take a write, and replace a dead leader within seconds. Each setting is a
// broker's, as name=value.
func StartCluster(ctx context.Context, dir string, nodes int, settings ...string) (_ *Cluster, err error) {
	root, err := Root(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{script: filepath.Join(root, "scripts", "kafka"), dir: dir, nodes: make([]*Process, nodes)}
	first, err := FreePorts(2 * nodes)
	if err != nil {
		return nil, err
	}
	var voters []string
	for i := range nodes {
		c.ports = append(c.ports, first+2*i)
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, Loopback(c.ports[i]+1)))
	}
	c.settings = []string{"controller.quorum.voters=" + strings.Join(voters, ",")}
	if nodes > 1 {
		c.settings = append(c.settings, replicated(nodes)...)
	}
	c.settings = append(c.settings, settings...)

	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	for i := range nodes {
		if err := c.launch(i); err != nil {
			return nil, err
		}
	}
	for i := range nodes {
		if err := c.awaitListening(ctx, i); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func replicated(nodes int) []string {
	all, majority := strconv.Itoa(nodes), strconv.Itoa(nodes/2+1)
	return []string{
		"default.replication.factor=" + all, "min.insync.replicas=" + majority,
		"offsets.topic.replication.factor=" + all,
		"transaction.state.log.replication.factor=" + all, "transaction.state.log.min.isr=" + majority,
		"broker.heartbeat.interval.ms=500", "broker.session.timeout.ms=3000",
		"leader.imbalance.check.interval.seconds=10",
	}
}

// Addrs returns the brokers' addresses, by node.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.ports))
	for i, port := range c.ports {
		addrs[i] = Loopback(port)
	}
	return addrs
}

// Kill ends a node with SIGKILL.
func (c *Cluster) Kill(node int) { c.nodes[node].Kill() }

// Restart follows Kill, and returns once the node listens again.
func (c *Cluster) Restart(ctx context.Context, node int) error {
	if err := c.launch(node); err != nil {
		return err
	}
	return c.awaitListening(ctx, node)
}

// Close kills every node, and leaves their data.
func (c *Cluster) Close() {
	for _, node := range c.nodes {
		if node != nil {
			node.Kill()
		}
	}
}

func (c *Cluster) launch(node int) (err error) {
	id := strconv.Itoa(node + 1)
	cmd := exec.Command(c.script, append([]string{filepath.Join(c.dir, "node-"+id), strconv.Itoa(c.ports[node]), "node.id=" + id}, c.settings...)...)
	if len(c.nodes) > 1 {
		// Several JVMs that restart often would spend the cores on compiling.
		cmd.Env = append([]string{"KAFKA_HEAP_OPTS=-Xmx768m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}, os.Environ()...)
	}
	process, err := Start(cmd)
	if err == nil {
		c.nodes[node] = process
	}
	return err
}

func (c *Cluster) awaitListening(ctx context.Context, node int) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("it did not listen in time"))
	defer cancel()
	return c.nodes[node].Await(ctx, func() bool {
		conn, err := net.Dial("tcp", Loopback(c.ports[node]))
		return err == nil && conn.Close() == nil
	})
}

// FreePorts returns the first of so many free ports in a row. They are below
// those that the kernel hands out, so no client takes one from a node that is down.
func FreePorts(count int) (int, error) {
	const first, last = 24000, 32000
	for range 100 {
		start, free := first+rand.N(last-first), 0
		for ; free < count; free++ {
			listener, err := net.Listen("tcp", Loopback(start+free))
			if err != nil || listener.Close() != nil {
				break
			}
		}
		if free == count {
			return start, nil
		}
	}
	return 0, fmt.Errorf("found no %d free ports in a row from %d to %d", count, first, last)
}

// Loopback returns a port's address on 127.0.0.1.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
