// Loops over librdkafka calls, so that a batch of records crosses cgo once.
#pragma once

#include <stdlib.h>

#include "librdkafka.h"

// The head of a record, as internal/record lays it out. Value, key, headers and
// topic name follow. Records are not aligned, so heads are read with memcpy.
typedef struct {
	int64_t offset, timestamp;
	int32_t size, value_len, key_len, headers_len, partition, leader_epoch, time_type, unused;
} kpipe_record_head;

// A length of -1 is Kafka's null.
typedef struct {
	int32_t name_len, value_len;
} kpipe_header_head;

typedef struct {
	size_t count, bytes;
	int64_t last_offset;
} kpipe_packed;

// Copies leading messages to out and destroys them, for as long as they are
// records, their offsets rise and they fit. If the first does not fit, count is
// 0 and bytes is what it needs.
kpipe_packed kpipe_pack(rd_kafka_message_t **messages, size_t count, char *out, size_t capacity);

typedef struct {
	size_t count;
	int err;
} kpipe_sent;

// Queues the batch's records in order, up to the first that is refused. Their
// delivery reports carry ticket.
kpipe_sent kpipe_produce(rd_kafka_t *rk, const char *batch, size_t size, uintptr_t ticket);

// Consecutive delivery reports that say the same.
typedef struct {
	uintptr_t ticket;
	size_t count;
	int err, maybe_written;
	const rd_kafka_topic_t *topic;
} kpipe_reports;

// Reads reports from event until it ends or runs is full; returns the runs used.
size_t kpipe_read_reports(rd_kafka_event_t *event, kpipe_reports *runs, size_t capacity);

// Has a client add one to *count, atomically, before it closes a connection.
void kpipe_count_disconnects(rd_kafka_conf_t *conf, uint32_t *count);
