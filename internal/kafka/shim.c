#include "shim.h"

#include <string.h>

#define MAX_TOPIC_NAME 249
#define ERR_INVALID_ARG (-186)

static rd_kafka_headers_t *headers_of(const rd_kafka_message_t *message) {
	rd_kafka_headers_t *headers;
	return rd_kafka_message_headers(message, &headers) ? NULL : headers;
}

kpipe_span kpipe_measure(rd_kafka_message_t **messages, size_t count, size_t max_bytes) {
	kpipe_span span = {0, 0};
	for (; span.count < count && !messages[span.count]->err; span.count++) {
		const rd_kafka_message_t *message = messages[span.count];
		size_t bytes = sizeof(kpipe_record_head) + (message->payload ? message->len : 0) + (message->key ? message->key_len : 0);

		const rd_kafka_headers_t *headers = headers_of(message);
		const char *name;
		const void *value;
		size_t size;
		for (size_t i = 0; headers && !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++)
			bytes += sizeof(kpipe_header_head) + strlen(name) + (value ? size : 0);

		if (span.count > 0 && span.bytes + bytes > max_bytes)
			break;
		span.bytes += bytes;
	}
	return span;
}

static char *put(char *out, const void *data, size_t size) {
	if (!data)
		return out;
	memcpy(out, data, size);
	return out + size;
}

void kpipe_pack(rd_kafka_message_t **messages, size_t count, char *out) {
	for (size_t m = 0; m < count; m++) {
		rd_kafka_message_t *message = messages[m];
		char *start = out;
		out = put(out + sizeof(kpipe_record_head), message->payload, message->len);
		out = put(out, message->key, message->key_len);

		char *headers_start = out;
		const rd_kafka_headers_t *headers = headers_of(message);
		const char *name;
		const void *value;
		size_t size;
		for (size_t i = 0; headers && !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++) {
			kpipe_header_head head = {(int32_t)strlen(name), value ? (int32_t)size : -1};
			out = put(put(put(out, &head, sizeof head), name, head.name_len), value, size);
		}

		int time_type;
		int64_t timestamp = rd_kafka_message_timestamp(message, &time_type);
		kpipe_record_head head = {
			.offset = message->offset,
			.timestamp = timestamp,
			.size = (int32_t)(out - start),
			.value_len = message->payload ? (int32_t)message->len : -1,
			.key_len = message->key ? (int32_t)message->key_len : -1,
			.headers_len = (int32_t)(out - headers_start),
			.partition = message->partition,
			.leader_epoch = rd_kafka_message_leader_epoch(message),
			.time_type = time_type,
		};
		memcpy(start, &head, sizeof head);
		rd_kafka_message_destroy(message);
	}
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
