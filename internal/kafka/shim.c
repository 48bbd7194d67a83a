#include "shim.h"

#include <string.h>
#include <unistd.h>

#define MAX_TOPIC_NAME 249
#define ERR_INVALID_ARG (-186)

// A writer counts all that it is given, and stores what fits.
typedef struct {
	char *out;
	size_t used, capacity;
} writer;

static void put(writer *w, const void *data, size_t size) {
	if (!data)
		return;
	if (w->used + size <= w->capacity)
		memcpy(w->out + w->used, data, size);
	w->used += size;
}

static void put_record(writer *w, const rd_kafka_message_t *message) {
	size_t start = w->used;
	w->used += sizeof(kpipe_record_head);
	put(w, message->payload, message->len);
	put(w, message->key, message->key_len);

	size_t headers_start = w->used, size;
	rd_kafka_headers_t *headers;
	const char *name;
	const void *value;
	if (!rd_kafka_message_headers(message, &headers)) {
		for (size_t i = 0; !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++) {
			kpipe_header_head head = {(int32_t)strlen(name), value ? (int32_t)size : -1};
			put(w, &head, sizeof head);
			put(w, name, head.name_len);
			put(w, value, size);
		}
	}

	int time_type;
	int64_t timestamp = rd_kafka_message_timestamp(message, &time_type);
	kpipe_record_head head = {
		.offset = message->offset,
		.timestamp = timestamp,
		.size = (int32_t)(w->used - start),
		.value_len = message->payload ? (int32_t)message->len : -1,
		.key_len = message->key ? (int32_t)message->key_len : -1,
		.headers_len = (int32_t)(w->used - headers_start),
		.partition = message->partition,
		.leader_epoch = rd_kafka_message_leader_epoch(message),
		.time_type = time_type,
	};
	if (w->used <= w->capacity)
		memcpy(w->out + start, &head, sizeof head);
}

// Each message is destroyed before the next one's headers are parsed, so that
// malloc hands the same few blocks out again.
kpipe_packed kpipe_pack(rd_kafka_message_t **messages, size_t count, char *out, size_t capacity) {
	kpipe_packed packed = {0, 0, -1};
	writer w = {out, 0, capacity};
	for (; packed.count < count; packed.count++) {
		rd_kafka_message_t *message = messages[packed.count];
		if (message->err || message->offset <= packed.last_offset)
			break;
		put_record(&w, message);
		if (w.used > capacity) {
			if (packed.count == 0)
				packed.bytes = w.used;
			break;
		}
		packed.bytes = w.used;
		packed.last_offset = message->offset;
		rd_kafka_message_destroy(message);
	}
	return packed;
}

static size_t stored(int32_t length) { return length < 0 ? 0 : (size_t)length; }

static rd_kafka_headers_t *unpack_headers(const char *at, const char *end) {
	rd_kafka_headers_t *headers = rd_kafka_headers_new(1);
	while (at < end) {
		kpipe_header_head head;
		memcpy(&head, at, sizeof head);
		const char *name = at + sizeof head, *value = name + head.name_len;
		rd_kafka_header_add(headers, name, head.name_len, head.value_len < 0 ? NULL : value, stored(head.value_len));
		at = value + stored(head.value_len);
	}
	return headers;
}

kpipe_sent kpipe_produce(rd_kafka_t *rk, const char *batch, size_t size, uintptr_t ticket) {
	kpipe_sent sent = {0, 0};
	rd_kafka_topic_t *topic = NULL;
	char name[MAX_TOPIC_NAME + 1];
	size_t name_len = 0;

	for (const char *at = batch; at < batch + size; sent.count++) {
		kpipe_record_head head;
		memcpy(&head, at, sizeof head);
		const char *value = at + sizeof head, *key = value + stored(head.value_len);
		const char *headers_start = key + stored(head.key_len), *wanted = headers_start + head.headers_len;
		at += head.size;

		size_t wanted_len = (size_t)(at - wanted);
		if (!topic || wanted_len != name_len || memcmp(wanted, name, name_len)) {
			if (wanted_len > MAX_TOPIC_NAME) {
				sent.err = ERR_INVALID_ARG;
				break;
			}
			if (topic)
				rd_kafka_topic_destroy(topic);
			memcpy(name, wanted, name_len = wanted_len);
			name[name_len] = 0;
			if (!(topic = rd_kafka_topic_new(rk, name, NULL))) {
				sent.err = rd_kafka_last_error();
				break;
			}
		}

		rd_kafka_headers_t *headers = head.headers_len ? unpack_headers(headers_start, wanted) : NULL;
		sent.err = rd_kafka_producev(rk,
			RD_KAFKA_VTYPE_RKT, topic,
			RD_KAFKA_VTYPE_PARTITION, head.partition,
			RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY,
			RD_KAFKA_VTYPE_VALUE, head.value_len < 0 ? NULL : value, stored(head.value_len),
			RD_KAFKA_VTYPE_KEY, head.key_len < 0 ? NULL : key, stored(head.key_len),
			RD_KAFKA_VTYPE_TIMESTAMP, head.timestamp,
			RD_KAFKA_VTYPE_OPAQUE, (void *)ticket,
			RD_KAFKA_VTYPE_HEADERS, headers,
			RD_KAFKA_VTYPE_END);
		if (sent.err) {
			if (headers)
				rd_kafka_headers_destroy(headers);
			break;
		}
	}
	if (topic)
		rd_kafka_topic_destroy(topic);
	return sent;
}

size_t kpipe_read_reports(rd_kafka_event_t *event, kpipe_reports *runs, size_t capacity) {
	size_t used = 0;
	const rd_kafka_message_t *message;
	while (used < capacity && (message = rd_kafka_event_message_next(event))) {
		kpipe_reports report = {
			.ticket = (uintptr_t)message->opaque,
			.count = 1,
			.err = message->err,
			.maybe_written = !message->err || rd_kafka_message_status(message) != RD_KAFKA_MSG_STATUS_NOT_PERSISTED,
			.topic = message->rkt,
		};
		kpipe_reports *last = used ? &runs[used - 1] : NULL;
		if (last && last->ticket == report.ticket && last->err == report.err && last->maybe_written == report.maybe_written)
			last->count++;
		else
			runs[used++] = report;
	}
	return used;
}

static int close_and_count(int fd, void *count) {
	__atomic_fetch_add((uint32_t *)count, 1, __ATOMIC_SEQ_CST);
	return close(fd);
}

void kpipe_count_disconnects(rd_kafka_conf_t *conf, uint32_t *count) {
	rd_kafka_conf_set_opaque(conf, count);
	rd_kafka_conf_set_closesocket_cb(conf, close_and_count);
}
