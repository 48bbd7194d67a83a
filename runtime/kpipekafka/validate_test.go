package kpipekafka

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestResolvedFillsDefaultsInACopy(t *testing.T) {
	given := Config{
		Brokers: []string{"a:1"}, TopicMap: map[string]string{"a": "b"},
		GroupMap: map[string]string{"a": "b"}, Kafka: map[string]string{"a": "b"},
	}
	got, err := given.resolved()
	if err != nil {
		t.Fatal(err)
	}
	if got.CreateTopics != CreateHelpers || got.Start != StartEarliest || got.DrainTimeout != 25*time.Second ||
		got.Partitions != 0 || got.Logger != slog.Default() {
		t.Errorf("defaults: %v", got)
	}
	if other, _ := given.resolved(); other.InstanceID == got.InstanceID {
		t.Errorf("two instances share the id %q", got.InstanceID)
	}
	given.Brokers[0], given.TopicMap["a"], given.GroupMap["a"], given.Kafka["a"] = "x", "x", "x", "x"
	if all := got.Brokers[0] + got.TopicMap["a"] + got.GroupMap["a"] + got.Kafka["a"]; all != "a:1bbb" {
		t.Errorf("the copy changed with the original: %q", all)
	}
}

func TestResolvedReportsEveryProblem(t *testing.T) {
	_, err := Config{
		Brokers: []string{"ok:1", "kafka", "SSL://kafka:1", ":1", "a:1 b:2", "a:70000"}, InstanceID: "a b", Prefix: "stg/",
		TopicMap: map[string]string{"a": "", "ok": "fine"}, GroupMap: map[string]string{"a b": "c"},
		CreateTopics: "yes", Partitions: -1, Start: "now", DrainTimeout: -time.Second, HTTPAddr: "9090",
	}.resolved()
	wantProblems(t, err, `Brokers): got "kafka"`, `got "SSL://kafka:1"`, `got ":1"`, `got "a:1 b:2"`, `got "a:70000"`,
		`InstanceID): got "a b"`, `Prefix): got "stg/"`, `TopicMap): got "a="`, `GroupMap): got "a b=c"`,
		`CreateTopics): got "yes"`, `Partitions): got "-1"`, `Start): got "now"`, `DrainTimeout): got "-1s"`, `HTTPAddr): got "9090"`)

	_, err = Config{
		Brokers: []string{"me:hunter2", "x@kafka:1"},
		Prefix:  strings.Repeat("p", 200), TopicMap: map[string]string{"a": strings.Repeat("b", 50)},
	}.resolved()
	wantProblems(t, err, "holds an @", "KPIPE_TOPIC_MAP")
}

func TestPrintedConfigHidesKafkaValues(t *testing.T) {
	c := Config{Brokers: []string{"a:1"}, Kafka: map[string]string{"sasl.password": "hunter2"}}
	var text, json strings.Builder
	slog.New(slog.NewTextHandler(&text, nil)).Info("", "config", c)
	slog.New(slog.NewJSONHandler(&json, nil)).Info("", "config", &c)
	for _, printed := range []string{text.String(), json.String(), fmt.Sprint(c), fmt.Sprintf("%+v", &c), fmt.Sprintf("%#v", c)} {
		if strings.Contains(printed, "hunter2") || !strings.Contains(printed, "sasl.password") || !strings.Contains(printed, "a:1") {
			t.Errorf("printed %s", printed)
		}
	}
}
