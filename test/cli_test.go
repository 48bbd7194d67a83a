package test

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/internal/state"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// These tests write dead letters themselves, and run no service.

const billingRedrive = "billing.jobs.redrive"

// forgery is a dead letter of the group billing and the topic jobs, unless it says otherwise.
type forgery struct {
	topic, group string
	partition    int32
	offset       int64
	key, reason  string
	at           time.Time
}

func (f forgery) record(e *rig.Env, more ...kgo.RecordHeader) *kgo.Record {
	be := binary.BigEndian
	r := &kgo.Record{Topic: e.Name(rig.DeadLetters), Value: []byte("value"), Timestamp: f.at, Headers: append([]kgo.RecordHeader{
		{Key: "kafka_dlt-original-topic", Value: []byte(e.Name(cmp.Or(f.topic, rig.Jobs)))},
		{Key: "kafka_dlt-original-consumer-group", Value: []byte(e.Name(cmp.Or(f.group, "billing")))},
		{Key: "kafka_dlt-original-partition", Value: be.AppendUint32(nil, uint32(f.partition))},
		{Key: "kafka_dlt-original-offset", Value: be.AppendUint64(nil, uint64(f.offset))},
		{Key: "kafka_dlt-original-timestamp", Value: be.AppendUint64(nil, 1_700_000_000_000)},
		{Key: "kafka_dlt-exception-message", Value: []byte(f.reason)},
	}, more...)}
	if f.key != "" {
		r.Key = []byte(f.key)
	}
	return r
}

func forge(e *rig.Env, letters ...forgery) {
	e.Write(each(letters, func(f forgery) *kgo.Record { return f.record(e) })...)
}

// forgeMany writes n letters from two partitions, and returns their origins.
func forgeMany(e *rig.Env, n int) (origins []string) {
	var letters []forgery
	for i := range n {
		letters = append(letters, forgery{partition: int32(i % 2), offset: int64(i / 2), key: fmt.Sprint("k", i%10)})
		origins = append(origins, fmt.Sprintf("%d:%d", i%2, i/2))
	}
	forge(e, letters...)
	return sorted(origins)
}

// sentBack returns the origin of each entry of a redrive topic, in order within a partition.
func sentBack(e *rig.Env, topic string) []string {
	return each(e.Tail(topic).All(), func(r *kgo.Record) string {
		entry, err := state.ParseRedriven(r.Value)
		e.Must(err)
		return fmt.Sprintf("%d:%d", r.Partition, entry.Record.Offset())
	})
}

func jsonLines[T any](e *rig.Env, c *rig.Command) (values []T) {
	for line := range strings.Lines(c.Out.String()) {
		var value T
		e.Must(json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

type listedLetter struct {
	Letter, Group, Key, Error string
	Partition, Offset         int
	Redriven                  bool
}

func listLetters(e *rig.Env, flags ...string) []listedLetter {
	return jsonLines[listedLetter](e, e.Kpipe(0, append([]string{"dlt", "list", rig.Jobs, "--json"}, flags...)...))
}

type redriveCounts struct {
	Sent, Waiting, Copies, Replaced, Unreadable int
	Already                                     int `json:"already_redriven"`
}

func redriveArgs(flags ...string) []string {
	return append([]string{"dlt", "redrive", rig.Jobs, "--yes", "--json"}, flags...)
}

func redriveJobs(e *rig.Env, flags ...string) redriveCounts {
	return jsonLines[redriveCounts](e, e.Kpipe(0, redriveArgs(flags...)...))[0]
}

func letterEnv(t *testing.T) *rig.Env { return env(t, 2, rig.Jobs, rig.DeadLetters) }

func TestCLIUsage(t *testing.T) {
	e := env(t, 1, rig.Jobs)
	for _, command := range []string{"", "dlt", "dlt list", "dlt show", "dlt redrive"} {
		mentions(t, "help", e.Kpipe(0, append(strings.Fields(command), "--help")...).Out.String(), "Examples:", "kpipe "+command)
	}
	for command, want := range map[string]string{
		"dlt lsit":                              "lsit",
		"dlt list":                              "want TOPIC",
		"dlt list a/b":                          "TOPIC",
		"dlt list jobs --since 12:00":           "zone",
		"dlt list jobs --since 1h --until 2h":   "not before",
		"dlt list jobs --offsets 0:9-3":         "ends before",
		"dlt list jobs --offsets 0@3":           "partition:offset",
		"dlt list jobs --key a --key-hex 61":    "key-hex",
		"dlt list jobs --group a --group b":     "only once",
		"dlt show jobs 0:3":                     "0@12",
		"dlt redrive jobs --key=":               "empty",
		"dlt redrive jobs --rate 0":             "above zero",
		"KPIPE_BROKERS= dlt list jobs":          "KPIPE_BROKERS",
		"KPIPE_CREATE_TOPICS=few dlt list jobs": "helpers, all or none",
	} {
		mentions(t, command, e.Kpipe(2, strings.Fields(command)...).Err.String(), want)
	}
	mentions(t, "no such topic", e.Kpipe(1, "dlt", "list", rig.Jobs).Err.String(), e.Name(rig.DeadLetters), "does not exist")
}

func TestCLIManualsExamples(t *testing.T) {
	e := env(t, 1, "orders", "orders.DLT")
	letter := forgery{topic: "orders", reason: "timeout"}.record(e)
	letter.Topic = e.Name("orders.DLT")
	e.Write(letter)
	manual, err := os.ReadFile("../docs/cli.md")
	e.Must(err)
	for line := range strings.Lines(string(manual)) {
		if args, ok := strings.CutPrefix(line, "kpipe "); ok {
			mentions(t, line, e.Kpipe(0, strings.Fields(args)...).Out.String(), e.Name("billing"))
		}
	}
	e.Tail("billing.orders.redrive").Exactly(1)
}

func TestCLIListFilters(t *testing.T) {
	e := letterEnv(t)
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d).Truncate(time.Second) }
	second := ago(5 * time.Hour)
	forge(e,
		forgery{offset: 1, key: "a", reason: "Card declined", at: ago(50 * time.Hour)},
		forgery{offset: 2, key: "b", reason: "timeout", at: second},
		forgery{offset: 3, key: "\x00\x07", reason: "timeout", at: ago(3 * time.Hour), partition: 1},
		forgery{offset: 4, key: "c", reason: "bounced", at: ago(time.Hour), group: "mail"},
		forgery{offset: 5, topic: "refunds"})
	stray := &kgo.Record{Topic: e.Name(rig.DeadLetters), Value: []byte("stray")}
	e.Write(stray)
	e.WriteAborted(forgery{offset: 6}.record(e))

	for flags, want := range map[string][]int{
		"":                                       {1, 2, 3, 4},
		"--group mail":                           {4},
		"--since 2d":                             {2, 3, 4},
		"--since 4h --until 90m":                 {3},
		"--since " + second.Format(time.RFC3339): {2, 3, 4},
		"--until " + second.Format(time.RFC3339): {1},
		"--error cARD":                           {1},
		"--key b":                                {2},
		"--key-hex 0007":                         {3},
		"--offsets 0:1,1:0-3":                    {1, 3},
		"--offsets 0:2- --error timeout":         {2},
	} {
		equalList(t, flags, each(listLetters(e, strings.Fields(flags)...), func(l listedLetter) int { return l.Offset }), want...)
	}
	text := e.Kpipe(0, "dlt", "list", rig.Jobs, "--group", "billing")
	if !text.Out.Has(e.Name("billing"), " 1:3 ", "0x0007", " no ", "timeout") {
		t.Errorf("the table is\n%s", &text.Out)
	}
	place := fmt.Sprint(stray.Partition, "@", stray.Offset)
	mentions(t, "summary", text.Err.String(), "3 letters", "leave out: 1", "other topics: 1", "headers: 1 ("+place+")")
	mentions(t, "show", e.Kpipe(1, "dlt", "show", rig.Jobs, place).Err.String(), "not a dead letter", "original-topic")
	for _, nowhere := range []string{"0@99", "7@0"} {
		mentions(t, "show", e.Kpipe(1, "dlt", "show", rig.Jobs, nowhere).Err.String(), "no record")
	}
}

func TestCLIShowsRecordsAsText(t *testing.T) {
	e := letterEnv(t)
	const codes = "\x1b[2J\r\a\x7f\u009b\u202e\U000e0001"
	letter := forgery{key: "k" + codes, group: "g" + codes, reason: "why\n" + codes}.record(e,
		kgo.RecordHeader{Key: "name" + codes, Value: []byte(codes + "\xff")}, kgo.RecordHeader{Key: "trace", Value: []byte("abc")},
		kgo.RecordHeader{Key: "kafka_dlt-exception-fqcn", Value: []byte(codes)},
		kgo.RecordHeader{Key: "kafka_dlt-exception-stacktrace", Value: []byte("main.go:12\n\t" + codes)})
	letter.Value = []byte(codes)
	e.Write(letter, forgery{offset: 1}.record(e))
	place := fmt.Sprint(letter.Partition, "@", letter.Offset)
	run := func(code int, command string) *rig.Command {
		c := e.Kpipe(code, strings.Fields(command)...)
		if text := c.Out.String() + c.Err.String(); strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s printed %q", command, text)
		}
		return c
	}
	equal(t, "lines of the table", strings.Count(run(0, "dlt list jobs").Out.String(), "\n"), 3)
	run(0, "dlt list jobs --json")
	run(2, "dlt redrive jobs --yes")
	run(1, "dlt redrive jobs --yes --error why")
	mentions(t, "show", run(0, "dlt show jobs "+place).Out.String(), `trace: "abc"`, "why", `\x1b[2J`, "main.go:12", "1b 5b 32 4a")
	shown := jsonLines[struct {
		Error, Stack string
		Value        []byte `json:"value_base64"`
		Headers      []struct{ Name, Value string }
	}](e, run(0, "dlt show jobs --json "+place))[0]
	equalList(t, "JSON", []string{shown.Error, shown.Stack, string(shown.Value), shown.Headers[1].Value}, "why\n"+codes, "main.go:12\n\t"+codes, codes, "abc")
}

func TestCLIAsksFirst(t *testing.T) {
	e := letterEnv(t)
	origins := forgeMany(e, 3)
	ask := func() *rig.Command { return e.Command("dlt", "redrive", rig.Jobs).StartAtTerminal().AwaitPrompt() }
	mentions(t, "refusal", e.Kpipe(3, "dlt", "redrive", rig.Jobs).Err.String(), "3 letters", "--yes")
	equal(t, "dry run", redriveJobs(e, "--dry-run"), redriveCounts{Waiting: 3})
	ask().Type("\n").Exits(3)
	ask().Type("\x03").Exits(130)
	equalList(t, "topics", e.Topics(), rig.Jobs, rig.DeadLetters)

	asking := ask()
	forge(e, forgery{offset: 99}) // It is not among those that the question is about.
	mentions(t, "screen", asking.Type("Y\n").Exits(0).Out.String(), "sends 3 letters", e.Name("billing"), "Sending", "Sent 3 letters")
	equalList(t, "entries", sorted(sentBack(e, billingRedrive)), origins...)
}

func TestCLIFilterLeavesOtherLettersWaiting(t *testing.T) {
	e := letterEnv(t)
	forge(e, forgery{offset: 1, key: "a"}, forgery{offset: 2, key: "a"}, forgery{offset: 3, key: "a"}, forgery{offset: 2, key: "a", group: "mail"})
	mentions(t, "error", e.Kpipe(2, redriveArgs()...).Err.String(), "groups: billing, mail", "--group")
	equal(t, "first run", redriveJobs(e, "--group", "billing", "--offsets", "0:2"), redriveCounts{Sent: 1})
	equalList(t, "redriven", each(listLetters(e), func(l listedLetter) bool { return l.Redriven }), false, true, false, false)
	equal(t, "second run", redriveJobs(e, "--group", "billing"), redriveCounts{Sent: 2, Already: 1})
	equal(t, "third run", redriveJobs(e, "--group", "billing"), redriveCounts{Already: 3})
	equalList(t, "entries", sentBack(e, billingRedrive), "0:2", "0:1", "0:3")
	equal(t, "the other group", redriveJobs(e, "--group", "mail"), redriveCounts{Sent: 1})

	e.DeleteRecords(billingRedrive, 0, 1)
	mentions(t, "warning", e.Kpipe(0, "dlt", "list", rig.Jobs).Err.String(), billingRedrive, "lost its oldest entries")
}

func TestCLITellsCopiesFromNewFailures(t *testing.T) {
	e := letterEnv(t)
	// The copies of a record without a key may lie in any partition.
	keyed, keyless := forgery{offset: 1, key: "a"}, forgery{offset: 2}
	for _, f := range []forgery{keyed, keyless, keyed, keyless, keyless, keyless} {
		forge(e, f)
	}
	asking := e.Command("dlt", "redrive", rig.Jobs).StartAtTerminal().AwaitPrompt()
	forge(e, keyed) // A copy, too: no redrive has come between.
	mentions(t, "screen", asking.Type("y\n").Exits(0).Out.String(), "sent once: 4", "Sent 2 letters")
	equal(t, "second run", redriveJobs(e), redriveCounts{Already: 7})

	// The keyed one fails again, behind a later record of its key.
	forge(e, forgery{offset: 3, key: "a"}, keyed, keyed)
	equal(t, "third run", redriveJobs(e), redriveCounts{Sent: 2, Copies: 1, Already: 7})
	equalList(t, "entries", sentBack(e, billingRedrive), "0:1", "0:2", "0:1", "0:3")

	e.DeleteTopic(rig.DeadLetters)
	e.CreateTopics(2, rig.DeadLetters)
	forge(e, keyed)
	equal(t, "from a new dead-letter topic", redriveJobs(e), redriveCounts{Sent: 1})
}

func TestCLIRedriveCutShort(t *testing.T) {
	t.Parallel()
	for sig, code := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGINT: 130} {
		t.Run(sig.String(), func(t *testing.T) {
			e := letterEnv(t)
			origins := forgeMany(e, 1000)
			first := e.Command(redriveArgs("--rate", "10")...).Start()
			e.Tail(billingRedrive).Await(10)
			first.Signal(sig).Exits(code)
			second := redriveJobs(e)
			if second.Already < 10 || second.Sent == 0 || second.Already+second.Sent != len(origins) {
				t.Errorf("the second run reports %+v", second)
			}
			if code > 0 {
				equal(t, "the first run's report", jsonLines[redriveCounts](e, first)[0], redriveCounts{Sent: second.Already, Waiting: second.Sent})
			}
			equalList(t, "entries", sorted(sentBack(e, billingRedrive)), origins...)
		})
	}
}

func TestCLIRedriveKilledInATransaction(t *testing.T) {
	e := letterEnv(t)
	origins := forgeMany(e, 20)
	e.Config.Kafka["transaction.timeout.ms"] = "300000" // Only the next run can end it.
	commit := e.Proxy().Hold(kmsg.EndTxn)
	first := e.Command(redriveArgs()...).Start()
	e.Await("the commit", commit.Caught)
	first.Signal(syscall.SIGKILL).Exits(-1)
	equal(t, "a letter looks redriven", slices.ContainsFunc(listLetters(e), func(l listedLetter) bool { return l.Redriven }), false)
	equal(t, "second run", redriveJobs(e), redriveCounts{Sent: 20})
	commit.Release()
	e.Await("the late commit", commit.Answered)
	equalList(t, "entries", sorted(sentBack(e, billingRedrive)), origins...)
}

func TestCLIRedriveOvertaken(t *testing.T) {
	t.Parallel()
	// One run waits at a request while another sends everything.
	for _, request := range []kmsg.Key{kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn} {
		t.Run(request.Name(), func(t *testing.T) {
			e := letterEnv(t)
			origins := forgeMany(e, 20)
			held := e.Proxy().Hold(request)
			slow := e.Command(redriveArgs("--rate", "10")...).Start()
			e.Await("the request", held.Caught)
			equal(t, "the fast run", redriveJobs(e), redriveCounts{Sent: 20})
			held.Release()
			if slow.Wait() != 0 {
				mentions(t, "error", slow.Err.String(), "another redrive", "safe to run")
			}
			equal(t, "sent by the slow run", jsonLines[redriveCounts](e, slow)[0].Sent, 0)
			equalList(t, "entries", sorted(sentBack(e, billingRedrive)), origins...)
		})
	}
}

func TestCLIRedrivesAtOnce(t *testing.T) {
	e := letterEnv(t)
	origins := forgeMany(e, 600)
	var runs []*rig.Command
	for range 3 {
		runs = append(runs, e.Command(redriveArgs("--rate", "200")...).Start())
	}
	for _, run := range runs {
		if run.Wait() != 0 {
			mentions(t, "error", run.Err.String(), "safe to run")
		}
	}
	redriveJobs(e)
	equalList(t, "entries", sorted(sentBack(e, billingRedrive)), origins...)
}

func TestCLIRedriveTopic(t *testing.T) {
	e := env(t, 2, rig.Jobs)
	e.CreateTopic(rig.DeadLetters, 1, map[string]*string{"max.message.bytes": new("3000000")})
	large := forgery{offset: 1, partition: 1}.record(e)
	large.Value = noise(2_000_000)
	e.Write(forgery{}.record(e), large, forgery{partition: 2}.record(e))
	refusal := func(variables ...string) string {
		return e.Kpipe(1, append(variables, redriveArgs("--offsets", "0:0,1:1")...)...).Err.String()
	}
	mentions(t, "error", e.Kpipe(1, redriveArgs()...).Err.String(), "letter 0@2", "partition 2")
	mentions(t, "error", refusal("KPIPE_CREATE_TOPICS=none"), billingRedrive, "does not exist")

	e.CreateTopic(billingRedrive, 1, map[string]*string{"cleanup.policy": new("compact")})
	mentions(t, "error", refusal(), "letter 0@1 does not fit", "max.message.bytes")
	e.SetTopicSetting(billingRedrive, "max.message.bytes", "2001000")
	mentions(t, "error", refusal("KPIPE_CREATE_TOPICS=none"), "cleanup.policy=delete", "give it 2")
	e.SetTopicSetting(billingRedrive, "cleanup.policy", "delete")
	equal(t, "into a topic that must grow", redriveJobs(e, "--offsets", "0:0,1:1"), redriveCounts{Sent: 2})

	e.Write(&kgo.Record{Topic: e.Name(billingRedrive), Value: []byte("\x01junk")})
	mentions(t, "error", refusal(), "cannot tell", billingRedrive, "corrupt")
	e.DeleteTopic(billingRedrive)
	equal(t, "into a new topic", redriveJobs(e, "--offsets", "0:0,1:1"), redriveCounts{Sent: 2})
	equal(t, "retention.ms", e.TopicSetting(billingRedrive, "retention.ms"), "-1")
}

func TestCLIRedriveAfterTheSourceGrew(t *testing.T) {
	e := env(t, 1, rig.Jobs, rig.DeadLetters)
	forge(e, forgery{})
	redriveJobs(e)
	e.AddPartitions(rig.Jobs, 2)
	forge(e, forgery{partition: 1}, forgery{partition: 1, offset: 1})
	equal(t, "in two transactions", redriveJobs(e, "--rate", "3"), redriveCounts{Sent: 2, Already: 1})
	equalList(t, "entries", sorted(sentBack(e, billingRedrive)), "0:0", "1:0", "1:1")
}

func TestCLITakesTheSchemasNames(t *testing.T) {
	e := env(t, 1, rig.Jobs, "failures-stg")
	letter := forgery{}.record(e)
	letter.Topic = e.Name("failures-stg")
	e.Write(letter)
	e.Kpipe(0, "KPIPE_TOPIC_MAP=tasks=jobs,failures=failures-stg", "KPIPE_GROUP_MAP=pay=billing",
		"dlt", "redrive", "tasks", "--group", "pay", "--dead-letter-topic", "failures", "--yes")
	equalList(t, "entries", sentBack(e, billingRedrive), "0:0")
}

func TestCLILeavesOutReplacedLetters(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"delete", "compact"} {
		t.Run(policy, func(t *testing.T) {
			e := env(t, 1, rig.DeadLetters)
			e.CreateTopic(rig.Jobs, 1, map[string]*string{"cleanup.policy": &policy})
			mark := kgo.RecordHeader{Key: "kpipe-compacted", Value: []byte("true")}
			source := func(key string) *kgo.Record { return &kgo.Record{Topic: e.Name(rig.Jobs), Key: []byte(key)} }
			for i, key := range []string{"early", "kept", "aborted", "late", "unmarked"} {
				var marks []kgo.RecordHeader
				if policy == "delete" && key != "unmarked" {
					marks = append(marks, mark)
				}
				e.Write(source(key), forgery{offset: int64(i), key: key}.record(e, marks...))
			}
			e.Write(source("early"), source("unmarked"))
			hole := source("aborted")
			e.WriteAborted(hole)
			// To a reader, this letter's record looks as if compaction had removed it, and then its delete.
			e.Write(forgery{offset: hole.Offset, key: "gone"}.record(e, mark))

			commit := e.Proxy().Hold(kmsg.EndTxn)
			run := e.Command(redriveArgs("--rate", "3")...).Start() // One letter to a transaction.
			e.Await("the first commit", commit.Caught)
			e.Write(source("late"))
			commit.Release()
			want := map[string][]string{"delete": {"0:1", "0:2", "0:4"}, "compact": {"0:1", "0:2"}}[policy]
			equal(t, "counts", jsonLines[redriveCounts](e, run.Exits(0))[0], redriveCounts{Sent: len(want), Replaced: 6 - len(want)})
			mentions(t, "report", run.Err.String(), "later record", "0@0", "0@3", "0@5")
			equalList(t, "entries", sentBack(e, billingRedrive), want...)
		})
	}
}
