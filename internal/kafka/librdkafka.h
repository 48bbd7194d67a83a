// The part of librdkafka's public ABI that this package calls. cgo cannot
// include a header from another module; confluent-kafka-go links the library.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct rd_kafka_s rd_kafka_t;
typedef struct rd_kafka_conf_s rd_kafka_conf_t;
typedef struct rd_kafka_topic_s rd_kafka_topic_t;
typedef struct rd_kafka_queue_s rd_kafka_queue_t;
typedef struct rd_kafka_op_s rd_kafka_event_t;
typedef struct rd_kafka_error_s rd_kafka_error_t;
typedef struct rd_kafka_headers_s rd_kafka_headers_t;
typedef struct rd_kafka_consumer_group_metadata_s rd_kafka_consumer_group_metadata_t;
typedef struct rd_kafka_topic_partition_list_s rd_kafka_topic_partition_list_t;

typedef struct {
	int err;
	rd_kafka_topic_t *rkt;
	int32_t partition;
	void *payload;
	size_t len;
	void *key;
	size_t key_len;
	int64_t offset;
	void *opaque; // of a delivery report; not ours to read in a fetched message
} rd_kafka_message_t;

// Only the leading fields: librdkafka allocates these.
typedef struct {
	char *topic;
	int32_t partition;
	int64_t offset;
	void *metadata;
	size_t metadata_size;
} rd_kafka_topic_partition_t;

typedef struct {
	char *topic;
	int partition_cnt;
} rd_kafka_metadata_topic_t;

typedef struct {
	int broker_cnt;
	void *brokers;
	int topic_cnt;
	rd_kafka_metadata_topic_t *topics;
} rd_kafka_metadata_t;

enum { RD_KAFKA_PRODUCER = 0 };
enum { RD_KAFKA_CONF_UNKNOWN = -2, RD_KAFKA_CONF_OK = 0 };
enum { RD_KAFKA_EVENT_DR = 1, RD_KAFKA_EVENT_LOG = 4, RD_KAFKA_EVENT_ERROR = 8 };
enum { RD_KAFKA_MSG_F_COPY = 2 };
enum { RD_KAFKA_MSG_STATUS_NOT_PERSISTED = 0 };
enum {
	RD_KAFKA_VTYPE_END,
	RD_KAFKA_VTYPE_TOPIC,
	RD_KAFKA_VTYPE_RKT,
	RD_KAFKA_VTYPE_PARTITION,
	RD_KAFKA_VTYPE_VALUE,
	RD_KAFKA_VTYPE_KEY,
	RD_KAFKA_VTYPE_OPAQUE,
	RD_KAFKA_VTYPE_MSGFLAGS,
	RD_KAFKA_VTYPE_TIMESTAMP,
	RD_KAFKA_VTYPE_HEADER,
	RD_KAFKA_VTYPE_HEADERS,
};

rd_kafka_conf_t *rd_kafka_conf_new(void);
int rd_kafka_conf_set(rd_kafka_conf_t *, const char *name, const char *value, char *errstr, size_t errstr_size);
void rd_kafka_conf_set_events(rd_kafka_conf_t *, int events);
void rd_kafka_conf_set_opaque(rd_kafka_conf_t *, void *opaque);
void rd_kafka_conf_set_closesocket_cb(rd_kafka_conf_t *, int (*close_socket)(int fd, void *opaque));
void rd_kafka_conf_destroy(rd_kafka_conf_t *);

int rd_kafka_flush(rd_kafka_t *, int timeout_ms);
rd_kafka_t *rd_kafka_new(int type, rd_kafka_conf_t *, char *errstr, size_t errstr_size);
void rd_kafka_destroy(rd_kafka_t *);
int rd_kafka_set_log_queue(rd_kafka_t *, rd_kafka_queue_t *);
int rd_kafka_fatal_error(rd_kafka_t *, char *errstr, size_t errstr_size);
int rd_kafka_last_error(void);
void *rd_kafka_mem_malloc(rd_kafka_t *, size_t);

rd_kafka_queue_t *rd_kafka_queue_get_main(rd_kafka_t *);
rd_kafka_queue_t *rd_kafka_queue_get_consumer(rd_kafka_t *);
rd_kafka_queue_t *rd_kafka_queue_get_partition(rd_kafka_t *, const char *topic, int32_t partition);
void rd_kafka_queue_forward(rd_kafka_queue_t *from, rd_kafka_queue_t *to);
void rd_kafka_queue_io_event_enable(rd_kafka_queue_t *, int fd, const void *payload, size_t size);
rd_kafka_event_t *rd_kafka_queue_poll(rd_kafka_queue_t *, int timeout_ms);
void rd_kafka_queue_destroy(rd_kafka_queue_t *);

int rd_kafka_event_type(const rd_kafka_event_t *);
int rd_kafka_event_error(rd_kafka_event_t *);
const char *rd_kafka_event_error_string(rd_kafka_event_t *);
int rd_kafka_event_log(rd_kafka_event_t *, const char **facility, const char **text, int *level);
const rd_kafka_message_t *rd_kafka_event_message_next(rd_kafka_event_t *);
void rd_kafka_event_destroy(rd_kafka_event_t *);

ssize_t rd_kafka_consume_batch_queue(rd_kafka_queue_t *, int timeout_ms, rd_kafka_message_t **, size_t size);
int64_t rd_kafka_message_timestamp(const rd_kafka_message_t *, int *type);
int32_t rd_kafka_message_leader_epoch(const rd_kafka_message_t *);
int rd_kafka_message_headers(const rd_kafka_message_t *, rd_kafka_headers_t **);
int rd_kafka_message_status(const rd_kafka_message_t *);
const char *rd_kafka_message_errstr(const rd_kafka_message_t *);
void rd_kafka_message_destroy(rd_kafka_message_t *);

rd_kafka_headers_t *rd_kafka_headers_new(size_t initial_count);
int rd_kafka_header_add(rd_kafka_headers_t *, const char *name, ssize_t name_size, const void *value, ssize_t value_size);
int rd_kafka_header_get_all(const rd_kafka_headers_t *, size_t index, const char **name, const void **value, size_t *size);
void rd_kafka_headers_destroy(rd_kafka_headers_t *);

rd_kafka_topic_t *rd_kafka_topic_new(rd_kafka_t *, const char *topic, void *conf);
const char *rd_kafka_topic_name(const rd_kafka_topic_t *);
void rd_kafka_topic_destroy(rd_kafka_topic_t *);
int rd_kafka_metadata(rd_kafka_t *, int all_topics, rd_kafka_topic_t *, const rd_kafka_metadata_t **, int timeout_ms);
void rd_kafka_metadata_destroy(const rd_kafka_metadata_t *);
int rd_kafka_producev(rd_kafka_t *, ...);

rd_kafka_error_t *rd_kafka_init_transactions(rd_kafka_t *, int timeout_ms);
rd_kafka_error_t *rd_kafka_begin_transaction(rd_kafka_t *);
rd_kafka_error_t *rd_kafka_send_offsets_to_transaction(rd_kafka_t *, const rd_kafka_topic_partition_list_t *,
	const rd_kafka_consumer_group_metadata_t *, int timeout_ms);
rd_kafka_error_t *rd_kafka_commit_transaction(rd_kafka_t *, int timeout_ms);
rd_kafka_error_t *rd_kafka_abort_transaction(rd_kafka_t *, int timeout_ms);

int rd_kafka_error_code(const rd_kafka_error_t *);
const char *rd_kafka_error_string(const rd_kafka_error_t *);
int rd_kafka_error_is_fatal(const rd_kafka_error_t *);
void rd_kafka_error_destroy(rd_kafka_error_t *);

rd_kafka_consumer_group_metadata_t *rd_kafka_consumer_group_metadata(rd_kafka_t *);
const char *rd_kafka_consumer_group_metadata_member_id(const rd_kafka_consumer_group_metadata_t *);
int32_t rd_kafka_consumer_group_metadata_generation_id(const rd_kafka_consumer_group_metadata_t *);
void rd_kafka_consumer_group_metadata_destroy(rd_kafka_consumer_group_metadata_t *);

rd_kafka_topic_partition_list_t *rd_kafka_topic_partition_list_new(int size);
rd_kafka_topic_partition_t *rd_kafka_topic_partition_list_add(rd_kafka_topic_partition_list_t *, const char *topic, int32_t partition);
void rd_kafka_topic_partition_set_leader_epoch(rd_kafka_topic_partition_t *, int32_t leader_epoch);
void rd_kafka_topic_partition_list_destroy(rd_kafka_topic_partition_list_t *);
