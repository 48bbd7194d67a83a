package kafka

// #include "shim.h"
import "C"

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"
)

// doorbell is a pipe on which librdkafka says that a queue is no longer empty.
// A goroutine that waited inside librdkafka instead would keep a processor from
// the Go scheduler, for up to milliseconds each time.
type doorbell struct {
	readEnd  *os.File
	reader   *bufio.Reader
	writeEnd int
}

func newDoorbell() (*doorbell, error) {
	var pipe [2]int
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := syscall.Pipe(pipe[:]); err != nil {
		return nil, fmt.Errorf("open a pipe: %w", err)
	}
	for _, fd := range pipe {
		syscall.CloseOnExec(fd)
		_ = syscall.SetNonblock(fd, true) // cannot fail on a fresh pipe
	}
	readEnd := os.NewFile(uintptr(pipe[0]), "doorbell")
	return &doorbell{readEnd: readEnd, reader: bufio.NewReader(readEnd), writeEnd: pipe[1]}, nil
}

// attach makes queue ring with number. It rings again only after it has been emptied.
func (d *doorbell) attach(queue *C.rd_kafka_queue_t, number uint32) {
	C.rd_kafka_queue_io_event_enable(queue, C.int(d.writeEnd), unsafe.Pointer(&number), C.size_t(unsafe.Sizeof(number)))
}

// releaseQueue detaches a queue from its doorbell, and gives up the reference to it.
func releaseQueue(queue *C.rd_kafka_queue_t) {
	C.rd_kafka_queue_io_event_enable(queue, -1, nil, 0)
	C.rd_kafka_queue_destroy(queue)
}

// wait returns the number of a queue that rang, or false once the doorbell is silenced.
func (d *doorbell) wait() (uint32, bool) {
	var number [4]byte
	_, err := io.ReadFull(d.reader, number[:])
	return binary.NativeEndian.Uint32(number[:]), err == nil
}

// silence ends wait. Queues may still ring, unheard.
func (d *doorbell) silence() { _ = d.readEnd.SetReadDeadline(time.Now()) }

// close must follow the release of every queue.
func (d *doorbell) close() { _, _ = d.readEnd.Close(), syscall.Close(d.writeEnd) }
