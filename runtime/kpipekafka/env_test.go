package kpipekafka

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// configWithEnv reads a Config from just the given NAME=value entries and a broker.
func configWithEnv(t *testing.T, entries ...string) (Config, error) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, envPrefix) || name == "POD_NAME" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("KPIPE_BROKERS", "localhost:9092")
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	return ConfigFromEnv()
}

func propertiesEntry(t *testing.T, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kafka.properties")
	if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
		t.Fatal(err)
	}
	return "KPIPE_KAFKA_CONFIG=" + path
}

func wantProblems(t *testing.T, err error, lines ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", lines)
	}
	if got := strings.Count(err.Error(), "\n") + 1; got != len(lines) {
		t.Errorf("%d problems, want %d:\n%v", got, len(lines), err)
	}
	for _, line := range lines {
		if !strings.Contains(err.Error(), line) {
			t.Errorf("error lacks %q:\n%v", line, err)
		}
	}
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error shows a secret:\n%v", err)
	}
}

func TestEnvAsPeopleTypeIt(t *testing.T) {
	got, err := configWithEnv(t,
		"KPIPE_BROKERS= a:9092 , [::1]:9093,\r", "KPIPE_INSTANCE_ID=one", "POD_NAME=pod", "KPIPE_PREFIX=stg.",
		"KPIPE_TOPIC_MAP=orders = orders-stg, a=b,a=b,", "KPIPE_GROUP_MAP=billing=Billing2",
		"KPIPE_CREATE_TOPICS=ALL", "KPIPE_PARTITIONS= 12", "KPIPE_START=Latest", "KPIPE_DRAIN_TIMEOUT=40 S",
		"KPIPE_HTTP_ADDR=:9090", propertiesEntry(t, "linger.ms=5\nclient.id=file\nclient.rack=r"),
		"KPIPE_KAFKA_CLIENT_ID=env\n", "KPIPE_KAFKA_CLIENT_RACK=", "KPIPE_KAFKA_LOG_LEVEL=7")
	want := Config{
		Brokers: []string{"a:9092", "[::1]:9093"}, InstanceID: "one", Prefix: "stg.",
		TopicMap: map[string]string{"orders": "orders-stg", "a": "b"}, GroupMap: map[string]string{"billing": "Billing2"},
		CreateTopics: CreateAll, Partitions: 12, Start: StartLatest, DrainTimeout: 40 * time.Second, HTTPAddr: ":9090",
		Kafka: map[string]string{"linger.ms": "5", "client.id": "env", "client.rack": "r", "log_level": "7"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v %v, %v\nwant %v", got, got.Kafka, err, want)
	}
	if got, err := configWithEnv(t, "POD_NAME=pod-0"); err != nil || got.InstanceID != "pod-0" {
		t.Errorf("with POD_NAME: %v, %v", got, err)
	}
}

func TestEnvReportsEveryProblem(t *testing.T) {
	_, err := configWithEnv(t, "KPIPE_BROKERS=", "KPIPE_TOPIC_MAP=orders,a=b,a=c", "KPIPE_PARTITIONS=many",
		"KPIPE_DRAIN_TIMEOUT=25", "KPIPE_START=oldest", "KPIPE_KAFKA_CONFIG="+filepath.Join(t.TempDir(), "absent"),
		"KPIPE_KAFKA_SASL_PASSWORD=hunter2")
	wantProblems(t, err, "KPIPE_BROKERS (Config.Brokers) is not set", `KPIPE_TOPIC_MAP: got "orders", want old=new`,
		`KPIPE_TOPIC_MAP: got "a=c", want one new name`, `KPIPE_PARTITIONS: got "many"`, `KPIPE_DRAIN_TIMEOUT: got "25"`,
		`got "oldest", want earliest, latest or fail`, "absent: no such file")

	_, err = configWithEnv(t, "KPIPE_DRAIN_TIMEOUT=0s", "KPIPE_KAFKA_CONFIG=sasl.password=hunter2")
	wantProblems(t, err, `got "0s", want a duration above zero`, "not the settings themselves")
}

func TestEnvNames(t *testing.T) {
	for typo, want := range map[string]string{
		"KPIPE_BROKER": "KPIPE_BROKERS", "KPIPE_SATRT": "KPIPE_START", "KPIPE_prefix": "KPIPE_PREFIX",
		"KPIPE_HTTP_ADDRESS": "KPIPE_HTTP_ADDR", "KPIPE_KAFKA_CONF": "KPIPE_KAFKA_CONFIG", "KPIPE_DRAIN_TIMEOUT_MS": "KPIPE_DRAIN_TIMEOUT",
	} {
		_, err := configWithEnv(t, typo+"=hunter2")
		wantProblems(t, err, typo+" is not a setting; did you mean "+want+"?")
	}
	for _, name := range []string{
		"KPIPE_SERVICE_HOST", "KPIPE_SERVICE_PORT_HTTP", "KPIPE_PORT", "KPIPE_PORT_80_TCP_ADDR", "KPIPE_HTTP_PORT", "KPIPE_STAGE",
		"KPIPE_KAFKA_SERVICE_HOST", "KPIPE_KAFKA_PORT", "KPIPE_KAFKA_PORT_9092_TCP", "KPIPE_TEST_BROKERS", "KPIPE_VERSION",
	} {
		if got, err := configWithEnv(t, name+"=x"); err != nil || len(got.Kafka) > 0 {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestPropertiesFile(t *testing.T) {
	const clean = "client.id=app\nsasl.password=${a}\\t=b#c\n"
	want := map[string]string{"client.id": "app", "sasl.password": `${a}\t=b#c`}
	for name, contents := range map[string]string{
		"clean":    clean,
		"BOM":      "\uFEFF" + clean,
		"CRLF":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":       strings.ReplaceAll(clean, "\n", "\r"),
		"spaces":   "  Client.ID = app \t\n\n \nsasl.password = ${a}\\t=b#c  ",
		"comments": "# a=b\n ! note\nclient.id=earlier\n" + clean,
	} {
		if got, err := configWithEnv(t, propertiesEntry(t, contents)); err != nil || !maps.Equal(got.Kafka, want) {
			t.Errorf("%s: got %q, %v", name, got.Kafka, err)
		}
	}
	for contents, want := range map[string]string{
		"a=b\r\n\r\nhunter2\nhunter2": "line 3: want name=value",
		`sasl.password="hunter2"`:     "line 1: want a value without quotes",
		"sasl.password: hunter2=":     "line 1: want name=value",
		"\xff\xfea\x00=\x00b\x00":     "save it as UTF-8",
	} {
		_, err := configWithEnv(t, propertiesEntry(t, contents))
		wantProblems(t, err, want)
	}
}
