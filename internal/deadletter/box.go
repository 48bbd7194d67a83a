// Package deadletter finds the dead letters of a topic, and sends them back to
// the group that failed on them. It prints nothing.
package deadletter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire"
)

// Source says whose letters are meant. Its topics are spelt as in the schema.
type Source struct {
	Settings *kafka.Settings
	Cluster  *admin.Cluster
	Names    schema.Names
	// Topic is the one whose records failed.
	Topic string
	// DeadLetterTopic is a handler's own, or empty.
	DeadLetterTopic string
}

// Box is a topic's dead letters. It is for one goroutine.
type Box struct {
	source  Source
	letters admin.Topic
	fetcher *kafka.Fetcher
}

// Open finds the dead-letter topic. The box must be closed.
func Open(ctx context.Context, source Source) (*Box, error) {
	b := &Box{source: source}
	name := source.Names.DeadLetterTopic(&schema.Handler{Topic: source.Topic, DeadLetterTopic: source.DeadLetterTopic})
	var err error
	if b.letters, err = b.describe(ctx, name); err != nil {
		return nil, err
	}
	if !exists(b.letters) {
		return nil, fmt.Errorf("topic %s does not exist: name the topic that the service reads, and the handler's dead-letter topic if it has its own", name)
	}
	if b.fetcher, err = kafka.NewFetcher(source.Settings, source.Names.Prefix+"kpipe-dlt", b.letters.Partitions); err != nil {
		return nil, err
	}
	return b, nil
}

// Close frees the box's client.
func (b *Box) Close() { b.fetcher.Close() }

// Name is the cluster's name for the dead-letter topic.
func (b *Box) Name() string { return b.letters.Name }

func (b *Box) sourceName() string { return b.source.Names.Topic(b.source.Topic) }

func (b *Box) describe(ctx context.Context, name string) (admin.Topic, error) {
	ctx, cancel := patiently(ctx)
	defer cancel()
	topics, err := b.source.Cluster.Describe(ctx, name)
	return topics[name], err
}

func exists(topic admin.Topic) bool { return topic.Partitions > 0 }

// Place is where a letter lies in its dead-letter topic.
type Place struct {
	Partition int32
	Offset    int64
}

// String differs from the partition:offset of an original record, so that neither is taken for the other.
func (p Place) String() string { return fmt.Sprintf("%d@%d", p.Partition, p.Offset) }

// Letter is one dead letter.
type Letter struct {
	wire.Letter
	Place    Place
	FailedAt time.Time
	// Redriven says that its record was sent back after this letter was written.
	Redriven bool
}

func readLetter(r record.Record) (Letter, error) {
	read, err := wire.ReadLetter(r)
	return Letter{Letter: read, Place: Place{r.Partition(), r.Offset()}, FailedAt: time.UnixMilli(r.Timestamp())}, err
}

// maxExamples bounds the places that a Tally keeps.
const maxExamples = 10

// Tally counts records of a dead-letter topic, and names the first few.
type Tally struct {
	Count int
	First []Place
}

func (t *Tally) add(p Place) {
	if t.Count++; t.Count <= maxExamples {
		t.First = append(t.First, p)
	}
}

// Census accounts for every record that was read from the dead-letter topic.
type Census struct {
	Matched, Unmatched int
	// OtherTopics are letters of other topics that share the dead-letter topic.
	OtherTopics int
	// Unreadable records lack the headers of a dead letter.
	Unreadable Tally
	// Trimmed names redrive topics that have lost their oldest entries, so that
	// a letter that was redriven may look as if it was not.
	Trimmed []string
}

// Progress hears how many of a job's units are done. It may be nil.
type Progress func(done, total int64)

// List yields the letters that match, oldest first, up to the topic's present
// end. An error from yield ends it.
func (b *Box) List(ctx context.Context, filter Filter, progress Progress, yield func(Letter) error) (Census, error) {
	return b.list(ctx, filter, progress, func(letter Letter, _ *ledger) error { return yield(letter) })
}

func (b *Box) list(ctx context.Context, filter Filter, progress Progress, yield func(Letter, *ledger) error) (Census, error) {
	var census Census
	matches, source, ledgers := filter.matcher(b.source.Names), b.sourceName(), map[string]*ledger{}
	reader := b.newReader(b.letters)
	reader.progress = progress
	err := reader.advance(ctx, kafka.Stable, func(r record.Record) error {
		letter, err := readLetter(r)
		switch {
		case err != nil:
			census.Unreadable.add(letter.Place)
			return nil
		case letter.Topic != source:
			census.OtherTopics++
			return nil
		case !matches(letter):
			census.Unmatched++
			return nil
		}
		census.Matched++
		sent := ledgers[letter.Group]
		if sent == nil {
			if sent, err = b.readLedger(ctx, letter.Group); err != nil {
				return err
			}
			if ledgers[letter.Group] = sent; sent.trimmed {
				census.Trimmed = append(census.Trimmed, sent.name)
			}
		}
		letter.Redriven = sent.covers(originOf(letter.Original), letter.Place)
		return yield(letter, sent)
	})
	return census, err
}

var errFound = errors.New("found")

// Show returns the letter at a place.
func (b *Box) Show(ctx context.Context, place Place) (Letter, error) {
	var found record.Record
	reader := b.newReader(b.letters)
	if int(place.Partition) < b.letters.Partitions {
		reader.only(map[int32]int64{place.Partition: place.Offset})
		err := reader.advance(ctx, kafka.Stable, func(r record.Record) error {
			found = r
			return errFound
		})
		if err != nil && !errors.Is(err, errFound) {
			return Letter{}, err
		}
	}
	if found == nil || found.Offset() != place.Offset {
		return Letter{}, fmt.Errorf("topic %s has no record at %s", b.Name(), place)
	}
	letter, err := readLetter(found)
	if err != nil {
		return Letter{}, fmt.Errorf("the record at %s of %s is not a dead letter: %w", place, b.Name(), err)
	}
	if letter.Topic != b.sourceName() {
		return Letter{}, fmt.Errorf("the letter at %s of %s is from topic %q, not %s", place, b.Name(), letter.Topic, b.sourceName())
	}
	sent, err := b.readLedger(ctx, letter.Group)
	if err != nil {
		return Letter{}, err
	}
	letter.Redriven = sent.covers(originOf(letter.Original), place)
	return letter, nil
}
