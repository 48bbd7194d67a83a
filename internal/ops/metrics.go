package ops

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kpipe-go/kpipe/internal/consumer"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/pool"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("kpipe_"+name, help, append([]string{"group"}, labels...), nil)
}

var (
	records        = describe("records_total", "Records finished, by outcome.", "topic", "event", "outcome")
	retries        = describe("retries_total", "Attempts that failed and will be made again.", "topic", "event")
	handlerSeconds = describe("handler_seconds", "Duration of attempts, with decoding and encoding.", "topic", "event")
	handlerHeld    = describe("handler_held", "1 while a handler is held because a dependency is unavailable.", "topic", "event")
	dedupIDs       = describe("dedup_ids", "Finished ids that are remembered.", "topic", "event")
	dedupWindow    = describe("dedup_window_seconds", "The shortest dedup window in force on any partition.", "topic", "event")
	lag            = describe("lag_records", "Offsets from the committed one to the end of an assigned partition.", "topic", "partition")
	parkedRecords  = describe("parked_records", "Unfinished records behind the committed offset.", "topic", "partition")
	parkedBytes    = describe("parked_bytes", "Size of the parked records.", "topic", "partition")
	parkedAge      = describe("parked_oldest_age_seconds", "Time since the oldest parked record was parked.", "topic", "partition")
	stopped        = describe("partition_stopped", "1 while an assigned partition waits for a person.", "topic", "partition")
	expired        = describe("records_expired_total", "Offsets that retention removed before they were read.", "topic")
	checkpoints    = describe("checkpoints_total", "Attempts to write a checkpoint, by result.", "result")
)

var outcomeLabels = map[engine.Outcome]string{
	engine.Handled: "handled", engine.Duplicate: "duplicate", engine.Skipped: "skipped", engine.DeadLettered: "dead_letter",
}

// collector describes nothing ahead, since its series come and go with partitions.
type collector struct{ server *Server }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, service := range *c.server.consumers.Load() {
		snapshot := service.Snapshot()
		emitter{out, snapshot.Group}.service(snapshot)
	}
}

// emitter sends one group's metrics.
type emitter struct {
	out   chan<- prometheus.Metric
	group string
}

func (e emitter) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	e.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), append([]string{e.group}, labels...)...)
}

func (e emitter) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	e.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{e.group}, labels...)...)
}

func (e emitter) flag(desc *prometheus.Desc, on bool, labels ...string) {
	var value float64
	if on {
		value = 1
	}
	e.gauge(desc, value, labels...)
}

func (e emitter) service(s consumer.Snapshot) {
	e.counter(checkpoints, s.Checkpoints.Committed, "committed")
	e.counter(checkpoints, s.Checkpoints.Aborted, "aborted")
	e.counter(checkpoints, s.Checkpoints.Unknown, "unknown")
	for topic, count := range s.Expired {
		e.counter(expired, count, topic)
	}
	for _, p := range s.Partitions {
		labels := []string{p.Partition.Topic, strconv.Itoa(int(p.Partition.Number))}
		e.flag(stopped, p.Stopped, labels...)
		if p.Lag >= 0 {
			e.gauge(lag, float64(p.Lag), labels...)
			e.gauge(parkedRecords, float64(p.Parked.Records), labels...)
			e.gauge(parkedBytes, float64(p.Parked.Bytes), labels...)
			e.gauge(parkedAge, p.Parked.Oldest.Seconds(), labels...)
		}
	}
	for _, h := range s.Handlers {
		e.handler(h)
	}
}

func (e emitter) handler(h pool.HandlerStats) {
	topic, event := h.Handler.Topic, string(h.Handler.Event)
	for outcome, label := range outcomeLabels {
		e.counter(records, h.Counts[outcome], topic, event, label)
	}
	if event == "" {
		return
	}
	e.counter(retries, h.Counts[engine.Failed]+h.Counts[engine.Postponed]+h.Counts[engine.Unavailable], topic, event)
	e.flag(handlerHeld, h.Held, topic, event)
	if h.Handler.Dedups() {
		e.gauge(dedupIDs, float64(h.IDs), topic, event)
		e.gauge(dedupWindow, h.DedupWindow.Seconds(), topic, event)
	}

	var count uint64
	buckets := map[float64]uint64{}
	for i, n := range h.Timings.Buckets {
		if count += n; i < len(pool.TimingBounds) {
			buckets[pool.TimingBounds[i].Seconds()] = count
		}
	}
	e.out <- prometheus.MustNewConstHistogram(handlerSeconds, count, h.Timings.Sum.Seconds(), buckets, e.group, topic, event)
}
