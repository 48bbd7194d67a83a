package kafka

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// errorText is a buffer for librdkafka's error strings.
type errorText [512]C.char

func (t *errorText) String() string { return C.GoString(&t[0]) }

func setProperty(conf *C.rd_kafka_conf_t, name, value string) error {
	cName, cValue := C.CString(name), C.CString(value)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cValue))
	var text errorText
	switch C.rd_kafka_conf_set(conf, cName, cValue, &text[0], C.size_t(len(text))) {
	case C.RD_KAFKA_CONF_OK:
		return nil
	case C.RD_KAFKA_CONF_UNKNOWN:
		return errors.New("is not one of librdkafka's: see its CONFIGURATION.md")
	}
	// librdkafka quotes values, or parts of them, and one may be a misplaced secret.
	if _, limits, ok := strings.Cut(text.String(), "is outside allowed range "); ok {
		return fmt.Errorf("is outside librdkafka's range %s", strings.TrimSpace(limits))
	}
	return errors.New("has a value that librdkafka does not accept: see its CONFIGURATION.md")
}

func checkProperty(name, value string) error {
	conf := C.rd_kafka_conf_new()
	defer C.rd_kafka_conf_destroy(conf)
	return setProperty(conf, name, value)
}

// newNativeProducer makes a producer without the binding, whose own poller
// would turn every delivery report into a Go message.
func newNativeProducer(p properties, disconnects *C.uint32_t) (*C.rd_kafka_t, error) {
	conf := C.rd_kafka_conf_new()
	p["log.queue"] = "true"
	for name, value := range p {
		if err := setProperty(conf, name, value); err != nil {
			C.rd_kafka_conf_destroy(conf)
			return nil, fmt.Errorf("the Kafka setting %q %w", name, err)
		}
	}
	C.rd_kafka_conf_set_events(conf, C.RD_KAFKA_EVENT_DR|C.RD_KAFKA_EVENT_LOG|C.RD_KAFKA_EVENT_ERROR)
	C.kpipe_count_disconnects(conf, disconnects)
	var text errorText
	handle := C.rd_kafka_new(C.RD_KAFKA_PRODUCER, conf, &text[0], C.size_t(len(text)))
	if handle == nil {
		C.rd_kafka_conf_destroy(conf)
		return nil, fmt.Errorf("%w: %s", errSettings, &text)
	}
	C.rd_kafka_set_log_queue(handle, nil)
	return handle, nil
}

// nativeHandle digs out the pointer that the binding does not export.
func nativeHandle(consumer *confluent.Consumer) (*C.rd_kafka_t, error) {
	if handle := reflect.ValueOf(consumer).Elem().FieldByName("handle"); handle.Kind() == reflect.Struct {
		if rk := handle.FieldByName("rk"); rk.Kind() == reflect.Pointer && strings.HasSuffix(rk.Type().String(), "rd_kafka_s") {
			return (*C.rd_kafka_t)(rk.UnsafePointer()), nil
		}
	}
	return nil, errors.New("this version of confluent-kafka-go is not supported: use v2.14.1 to v2.16.1")
}

// takeError converts and frees a transaction call's result.
func takeError(native *C.rd_kafka_error_t) error {
	if native == nil {
		return nil
	}
	defer C.rd_kafka_error_destroy(native)
	return confluent.NewError(confluent.ErrorCode(C.rd_kafka_error_code(native)),
		C.GoString(C.rd_kafka_error_string(native)), C.rd_kafka_error_is_fatal(native) != 0)
}

// fatalError returns what made a client unusable, or nil.
func fatalError(handle *C.rd_kafka_t) error {
	var text errorText
	code := C.rd_kafka_fatal_error(handle, &text[0], C.size_t(len(text)))
	if code == 0 {
		return nil
	}
	return confluent.NewError(confluent.ErrorCode(code), text.String(), true)
}

// nativeOffsets returns a list that the caller must destroy.
func nativeOffsets(offsets []Offset) *C.rd_kafka_topic_partition_list_t {
	list := C.rd_kafka_topic_partition_list_new(C.int(len(offsets)))
	for _, offset := range offsets {
		topic := C.CString(offset.Partition.Topic)
		entry := C.rd_kafka_topic_partition_list_add(list, topic, C.int32_t(offset.Partition.Number))
		C.free(unsafe.Pointer(topic))
		entry.offset = C.int64_t(offset.Next)
		entry.metadata_size = C.size_t(len(offset.Metadata))
		entry.metadata = C.rd_kafka_mem_malloc(nil, entry.metadata_size+1)
		copy(unsafe.Slice((*byte)(entry.metadata), len(offset.Metadata)), offset.Metadata)
		C.rd_kafka_topic_partition_set_leader_epoch(entry, C.int32_t(offset.LeaderEpoch))
	}
	return list
}
