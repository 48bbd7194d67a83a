package kafka

import (
	"context"
	"log/slog"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// logNative passes on one of librdkafka's log lines, whose levels are syslog's.
func (s *Settings) logNative(client string, severity int, facility, text string) {
	level := slog.LevelDebug
	switch {
	case facility == "CONFWARN":
		// All clients get the user's settings, and each remarks on the others'.
	case severity <= 2:
		level = slog.LevelError
	case severity <= 4:
		level = slog.LevelWarn
	case severity <= 6:
		level = slog.LevelInfo
	}
	s.log.Log(context.Background(), level, "librdkafka: "+text, "client", client, "facility", facility)
}

// forBinding converts settings for the binding, with its logs on a channel.
func (p properties) forBinding() *confluent.ConfigMap {
	config := confluent.ConfigMap{"go.logs.channel.enable": true}
	for name, value := range p {
		config[name] = value
	}
	return &config
}

// forwardLogs returns when the client is closed.
func (s *Settings) forwardLogs(client string, logs <-chan confluent.LogEvent) {
	for event := range logs {
		s.logNative(client, event.Level, event.Tag, event.Message)
	}
}
