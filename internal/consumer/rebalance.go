package consumer

import (
	"errors"

	"github.com/kpipe-go/kpipe/internal/kafka"
)

var (
	errReleased = errors.New("the partition is being handed over")
	errLost     = errors.New("the partition may have another owner already")
)

// Assigned implements kafka.Owner.
func (c *Consumer) Assigned(partitions []kafka.Partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(partitions) == 0 {
		return
	}
	c.Log.Info("partitions assigned", "partitions", partitions)
	for _, p := range partitions {
		if c.owners[p] == nil {
			c.owners[p] = c.startOwner(p)
		}
	}
}

// Revoked implements kafka.Owner.
func (c *Consumer) Revoked(partitions []kafka.Partition) {
	owners := c.ownersOf(partitions)
	if len(owners) == 0 {
		return
	}
	c.Log.Info("partitions revoked", "partitions", partitions)
	for _, o := range owners {
		o.revoked.Store(true)
	}
	if err := c.release(owners); err != nil {
		c.Log.Warn("partitions were handed over with work that is not committed; it will be done again", "error", err)
	}
	c.forget(owners)
}

// Lost implements kafka.Owner.
func (c *Consumer) Lost(partitions []kafka.Partition) {
	if owners := c.ownersOf(partitions); len(owners) > 0 {
		c.Log.Warn("partitions lost; work that is not committed will be done again", "partitions", partitions)
		c.forget(owners)
	}
}

// forget returns when nothing more can start or be committed for the owners' partitions.
func (c *Consumer) forget(owners []*owner) {
	c.abandon(owners, errLost)
	for _, o := range owners {
		<-o.done
	}
	c.writer.Quiesce()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range owners {
		delete(c.owners, o.partition)
	}
}

func (c *Consumer) abandon(owners []*owner, cause error) {
	for _, o := range owners {
		o.abandon(cause)
	}
}

// abandonRevoked ends a hand-over that cannot commit. The group cannot take
// this member back until it has.
func (c *Consumer) abandonRevoked() {
	for _, o := range c.currentOwners() {
		if o.revoked.Load() {
			o.abandon(errLost)
		}
	}
}

func (c *Consumer) ownersOf(partitions []kafka.Partition) []*owner {
	c.mu.Lock()
	defer c.mu.Unlock()
	var owners []*owner
	for _, p := range partitions {
		if o := c.owners[p]; o != nil {
			owners = append(owners, o)
		}
	}
	return owners
}
