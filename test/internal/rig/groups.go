package rig

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Committed returns a group's offset for each partition of a topic, with 0 for none.
func (e *Env) Committed(group, topic string) []int64 {
	e.t.Helper()
	offsets := make([]int64, len(e.Ends(topic)))
	var fetched kadm.OffsetResponses
	e.Eventually(func() (err error) {
		fetched, err = e.Admin.FetchOffsets(e.ctx, e.Name(group))
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return errors.Join(err, fetched.Error())
	})
	for partition, offset := range fetched[e.Name(topic)] {
		offsets[partition] = max(offset.At, 0)
	}
	return offsets
}

// Commit sets a stopped group's offset, as an operator's tool does.
func (e *Env) Commit(group, topic string, partition int32, offset int64) {
	e.t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(e.Name(topic), partition, offset, -1)
	e.Eventually(func() error { return e.Admin.CommitAllOffsets(e.ctx, e.Name(group), offsets) })
}

// AwaitCommitted waits until a group has committed the end of a topic that no transaction wrote to.
func (e *Env) AwaitCommitted(group, topic string) {
	e.t.Helper()
	ends := e.Ends(topic)
	e.Eventually(func() error {
		if got := e.Committed(group, topic); !slices.Equal(got, ends) {
			return fmt.Errorf("%s has committed %v, and %s ends at %v", group, got, topic, ends)
		}
		return nil
	})
}

// AwaitMembers waits until a group is stable with n members, and returns their ids.
func (e *Env) AwaitMembers(group string, n int) (members []string) {
	e.t.Helper()
	e.Eventually(func() (err error) {
		var state string
		if state, members, err = e.describe(e.Name(group)); err == nil && (state != "Stable" || len(members) != n) {
			return fmt.Errorf("%s is %s with %d members, waiting for %d", group, state, len(members), n)
		}
		return err
	})
	return members
}

// describe fails for a group that is not of the kind that the suite was asked to use.
func (e *Env) describe(group string) (state string, members []string, err error) {
	var dynamic error
	add := func(member string, instance *string) {
		if members = append(members, member); cluster.static && instance == nil {
			dynamic = fmt.Errorf("the member %s of %s is not static", member, group)
		}
	}
	if ClassicGroups() {
		groups, err := e.Admin.DescribeGroups(e.ctx, group)
		for _, member := range groups[group].Members {
			add(member.MemberID, member.InstanceID)
		}
		return groups[group].State, members, errors.Join(err, dynamic)
	}
	groups, err := e.Admin.DescribeConsumerGroups(e.ctx, group)
	for _, member := range groups[group].Members {
		add(member.MemberID, member.InstanceID)
	}
	return groups[group].State, members, errors.Join(err, dynamic)
}
