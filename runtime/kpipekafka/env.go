package kpipekafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	envPrefix      = "KPIPE_"
	envKafkaPrefix = "KPIPE_KAFKA_"
)

// ConfigFromEnv reads the variables that [Config] names, and reports all that
// are wrong at once. Space around a value is dropped, and an empty variable
// counts as unset. A KPIPE_ name that is nearly a known one is an error.
//
// Lists have commas between their items, and a rename is old=new. The file
// KPIPE_KAFKA_CONFIG has a name=value or a # comment on each line; nothing in
// it is unescaped or expanded, and a value in quotes is refused.
func ConfigFromEnv() (Config, error) {
	e := environment{unread: map[string]string{}}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if value = strings.TrimSpace(value); value != "" && strings.HasPrefix(name, envPrefix) {
			e.unread[name] = value
		}
	}
	c := Config{
		Brokers:      splitList(e.text("KPIPE_BROKERS")),
		InstanceID:   cmp.Or(e.text("KPIPE_INSTANCE_ID"), strings.TrimSpace(os.Getenv("POD_NAME"))),
		Prefix:       e.text("KPIPE_PREFIX"),
		TopicMap:     e.renames("KPIPE_TOPIC_MAP"),
		GroupMap:     e.renames("KPIPE_GROUP_MAP"),
		CreateTopics: CreateTopics(strings.ToLower(e.text("KPIPE_CREATE_TOPICS"))),
		Partitions:   parsed(&e, "KPIPE_PARTITIONS", strconv.Atoi, "a whole number, such as 12"),
		Start:        Start(strings.ToLower(e.text("KPIPE_START"))),
		DrainTimeout: parsed(&e, "KPIPE_DRAIN_TIMEOUT", parseTimeout, "a duration above zero with its unit, such as 25s"),
		HTTPAddr:     e.text("KPIPE_HTTP_ADDR"),
		Kafka:        e.properties("KPIPE_KAFKA_CONFIG"),
	}
	e.readRest(c.Kafka)
	_, err := c.resolved()
	if err := errors.Join(append(e.errs, err)...); err != nil {
		return Config{}, err
	}
	return c, nil
}

// environment hands out KPIPE_ variables, and collects what is wrong with them.
type environment struct {
	unread map[string]string
	known  []string
	problems
}

func (e *environment) text(name string) string {
	value := e.unread[name]
	delete(e.unread, name)
	e.known = append(e.known, name)
	return value
}

func parsed[T int | time.Duration](e *environment, name string, parse func(string) (T, error), want string) T {
	text := e.text(name)
	if text == "" {
		return 0
	}
	value, err := parse(text)
	if err != nil {
		e.add(name, text, want)
		return 0
	}
	return value
}

// parseTimeout refuses zero, which in a Config would mean the default.
func parseTimeout(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err == nil && d <= 0 {
		err = strconv.ErrRange
	}
	return d, err
}

func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func cutPair(text string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(text, "=")
	return strings.TrimSpace(name), strings.TrimSpace(value), ok
}

func (e *environment) renames(name string) map[string]string {
	renames := map[string]string{}
	for _, item := range splitList(e.text(name)) {
		from, to, ok := cutPair(item)
		switch earlier, twice := renames[from]; {
		case !ok:
			e.add(name, item, "old=new, such as orders=orders-stg")
		case twice && earlier != to:
			e.add(name, item, fmt.Sprintf("one new name for %q, which is also renamed to %q", from, earlier))
		default:
			renames[from] = to
		}
	}
	return renames
}

var (
	lineEnd     = regexp.MustCompile(`\r\n?|\n`)
	quoted      = regexp.MustCompile(`^(".*"|'.*')$`)
	settingName = regexp.MustCompile(`^[a-z][a-z0-9_.]*$`)
)

// properties reads a file as librdkafka's tools do. Java's rules would eat the
// backslashes of a password or a path. No error quotes the file, or a path that
// could be its contents put in the variable by mistake.
func (e *environment) properties(name string) map[string]string {
	settings := map[string]string{}
	path := e.text(name)
	if path == "" {
		return settings
	}
	data, err := os.ReadFile(path)
	switch {
	case err != nil && strings.Contains(path, "="):
		e.addf("%s: want the path of a readable properties file, not the settings themselves", name)
	case err != nil:
		e.addf("%s: want the path of a readable properties file: %w", name, err)
	case !utf8.Valid(data) || slices.Contains(data, 0):
		e.addf("%s: %q is not UTF-8 text; save it as UTF-8", name, path)
	default:
		for i, line := range lineEnd.Split(strings.TrimPrefix(string(data), "\uFEFF"), -1) {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
			setting, value, ok := cutPair(line)
			if setting = strings.ToLower(setting); !ok || !settingName.MatchString(setting) {
				// What follows is likely the rest of the same mistake.
				e.addf("%s: %q, line %d: want name=value on one line, or a comment that starts with #", name, path, i+1)
				break
			}
			if quoted.MatchString(value) {
				e.addf("%s: %q, line %d: want a value without quotes around it; if they are part of it, use a %s variable", name, path, i+1, envKafkaPrefix)
			}
			settings[setting] = value
		}
	}
	return settings
}

// foreign matches the variables of tests, and those that Kubernetes sets for a
// Service whose name starts with kpipe.
var foreign = regexp.MustCompile(`^KPIPE_TEST_|_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT|PORT_\d+_\w+)$`)

// readRest takes single librdkafka settings, and looks for misspelt names.
func (e *environment) readRest(kafka map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(e.unread)) {
		if foreign.MatchString(name) {
			continue
		}
		if i := slices.IndexFunc(e.known, func(known string) bool { return misspells(name, known) }); i >= 0 {
			e.addf("%s is not a setting; did you mean %s?", name, e.known[i])
		} else if setting, ok := strings.CutPrefix(name, envKafkaPrefix); ok {
			// librdkafka has one setting whose name holds an underscore.
			if setting = strings.ToLower(setting); setting != "log_level" {
				setting = strings.ReplaceAll(setting, "_", ".")
			}
			kafka[setting] = e.unread[name]
		}
	}
}

// misspells allows one slip for every three letters after the prefix, up to three.
func misspells(name, known string) bool {
	return editDistance(strings.ToUpper(name), known) <= min((len(known)-len(envPrefix))/3, 3)
}

// editDistance counts the insertions, deletions, changes and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
