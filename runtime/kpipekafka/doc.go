// Package kpipekafka runs services and publishes events on Kafka, through
// librdkafka. It needs cgo.
package kpipekafka
