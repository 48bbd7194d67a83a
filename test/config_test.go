package test

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func TestRenames(t *testing.T) {
	e := env(t, 1, "jobs-stg", "results-stg")
	e.Config.TopicMap = map[string]string{rig.Jobs: "jobs-stg", rig.Results: "results-stg"}
	e.Config.GroupMap = map[string]string{rig.Idempotent.Group: "blue"}
	e.Must(suitev1kpipe.PublishUniqueJob(t.Context(), e.Producer(), &suitev1.UniqueJob{Work: rig.Work("k", 1)}))
	e.Write(untyped(e.Record("jobs-stg", "k", &suitev1.Job{})))

	in := e.Start(rig.Idempotent.Service(rig.Echo))
	e.AwaitCommitted("blue", "jobs-stg")
	in.Stop()
	e.Tail("results-stg").Exactly(1)
	e.Tail("jobs-stg.DLT").Exactly(1)
	equalList(t, "topics", e.Topics(), "blue.jobs-stg.dedup", "blue.jobs-stg.retry", "jobs-stg", "jobs-stg.DLT", "results-stg")
}

func TestCreateHelpersIsTheDefault(t *testing.T) {
	e := env(t, 3)
	service := rig.Idempotent.Service(rig.Echo)
	mentions(t, "error", e.Refused(service).Error(), e.Name(rig.Jobs), "KPIPE_CREATE_TOPICS")
	e.CreateTopics(3, rig.Jobs)
	mentions(t, "error", e.Refused(service).Error(), e.Name(rig.Results), "KPIPE_CREATE_TOPICS")
	e.CreateTopics(3, rig.Results)

	e.Start(service).AwaitPage("/readyz", true)
	equal(t, "partitions of the dedup topic", len(e.Ends("idempotent.jobs.dedup")), 3)
	equal(t, "partitions of the retry topic", len(e.Ends("idempotent.jobs.retry")), 3)
	e.Tail(rig.DeadLetters).Exactly(0)
}

func TestCreateAll(t *testing.T) {
	p := &rig.Pipeline{Env: env(t, 0), Mode: rig.TransactionalDedup}
	p.Config.CreateTopics, p.Config.Partitions = kpipekafka.CreateAll, 5
	first, second := p.Serve(rig.Echo), p.Serve(rig.Echo) // They race to make the same topics.
	p.Must(suitev1kpipe.PublishUniqueJob(t.Context(), p.Producer(), &suitev1.UniqueJob{Work: rig.Work("k", 1)}))
	p.Finish(1, 0, first, second)
	equalList(t, "partitions", []int{len(p.Ends(rig.Jobs)), len(p.Ends(rig.Results))}, 5, 5)
}

func TestCreateNone(t *testing.T) {
	p := pipeline(t, rig.Idempotent, 1)
	p.Config.CreateTopics = kpipekafka.CreateNone
	mentions(t, "error", p.Refused(p.Service(rig.Echo)).Error(), p.Name(rig.DeadLetters), p.Name("idempotent.jobs.dedup"), p.Name("idempotent.jobs.retry"))
	equalList(t, "topics", p.Topics(), rig.Jobs, rig.Results)

	p.Config.CreateTopics = kpipekafka.CreateHelpers
	p.Send(rig.Work("k", 1))
	p.Finish(1, 0, p.Serve(rig.Echo))
	p.Config.CreateTopics = kpipekafka.CreateNone
	p.Send(rig.Work("k", 2))
	p.Finish(2, 0, p.Serve(rig.Echo))
}

func TestStartLatest(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Config.Start = kpipekafka.StartLatest
		p.Send(rig.Work("before", 1))
		p.Finish(0, 0, p.Serve(rig.Echo)) // It commits where it starts, though it handles nothing.
		p.Send(rig.Work("while stopped", 1))
		equalList(t, "results", workIDs(p.Finish(1, 0, p.Serve(rig.Echo)).Results), "while stopped/1")
	})
}

func TestStartFail(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	p.Config.Start = kpipekafka.StartFail
	p.Send(rig.Works(3, 1)...)
	mentions(t, "error", p.Refused(p.Service(rig.Echo)).Error(), "KPIPE_START", p.Name(rig.Jobs))
	p.Tail(rig.Results).Exactly(0)

	p.Commit(p.Group, rig.Jobs, 0, 2)
	equalList(t, "results", workIDs(p.Finish(1, 0, p.Serve(rig.Echo)).Results), "k0/3")
}

const secret = "correct-horse-battery"

func keepsSecret(t *testing.T, e *rig.Env, err error) {
	t.Helper()
	if err != nil && strings.Contains(err.Error(), secret) {
		t.Errorf("the error shows a secret: %v", err)
	}
	if e.Logs.Has(secret) {
		t.Error("the log shows a secret")
	}
}

func TestWrongSettingsAreRefusedByName(t *testing.T) {
	p := pipeline(t, rig.Transactional, 1)
	base := p.Config.Kafka
	base["sasl.password"] = secret
	for name, value := range map[string]string{
		"enable.auto.commit":          "true",
		"isolation.level":             "read_uncommitted",
		"enable.idempotence":          "false",
		"acks":                        "1",
		"request.required.acks":       "0",
		"transactional.id":            "shared",
		"group.id":                    "other",
		"partitioner":                 "random",
		"auto.offset.reset":           "latest",
		"topic.acks":                  "1",
		"topic.request.required.acks": "0",
		"topic.partitioner":           "random",
		"topic.auto.offset.reset":     "latest",
		"topic.message.timeout.ms":    "1000",
		"sasl.pasword":                secret, // A slip of the hand must not print the value.
		"linger.ms":                   "soon",
	} {
		p.Config.Kafka = maps.Clone(base)
		p.Config.Kafka[name] = value
		err := p.Refused(p.Service(rig.Echo))
		mentions(t, "Run's error", err.Error(), name)
		keepsSecret(t, p.Env, err)

		_, err = kpipekafka.NewProducer(t.Context(), p.Config)
		refused(t, err, name)
		keepsSecret(t, p.Env, err)
	}
}

func TestDebugLogKeepsSecrets(t *testing.T) {
	p := pipeline(t, rig.Transactional, 1)
	maps.Copy(p.Config.Kafka, map[string]string{"debug": "conf,security", "sasl.password": secret, "ssl.key.password": secret})
	p.Send(rig.Work("k", 1))
	p.Finish(1, 0, p.Serve(rig.Echo))
	equal(t, "librdkafka's dump of its settings is in the log", p.Logs.Has("sasl.password", "redacted"), true)
	keepsSecret(t, p.Env, nil)
}

func TestWrongServicesAreRefused(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	mentions(t, "no service", p.Refused().Error(), "service")
	mentions(t, "one group twice", p.Refused(p.Service(rig.Echo), p.Service(rig.Echo)).Error(), p.Group)
	mentions(t, "no workers", p.Refused(p.Service(rig.Echo, kpipe.WithConcurrency(0))).Error(), "concurrency")
	p.Config.Brokers = nil
	mentions(t, "no brokers", p.Refused(p.Service(rig.Echo)).Error(), "KPIPE_BROKERS")
}

func TestUnreachableBrokerEndsStartUp(t *testing.T) {
	e := env(t, 0)
	e.Proxy().Down()
	e.Config.Kafka["sasl.password"] = secret
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	producerErr := make(chan error, 1)
	go func() {
		_, err := kpipekafka.NewProducer(ctx, e.Config)
		producerErr <- err
	}()
	for _, err := range []error{e.Refused(rig.AtLeastOnce.Service(rig.Echo)), <-producerErr} {
		refused(t, err, e.Config.Brokers[0], "KPIPE_BROKERS")
		keepsSecret(t, e, err)
	}
}
