package deadletter

import (
	"bufio"
	"errors"
	"fmt"
	"os"
)

// spool keeps entries on disk, so that they can be sent in another order than
// they were read. Its file has no name, so not even kill -9 leaves it behind.
type spool struct {
	file   *os.File
	writer *bufio.Writer
	size   int64
}

// extent is a part of a spool.
type extent struct {
	at     int64
	length int
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "kpipe-redrive-")
	if err != nil {
		return nil, spoolError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, spoolError(errors.Join(err, file.Close()))
	}
	return &spool{file: file, writer: bufio.NewWriterSize(file, 256<<10)}, nil
}

func (s *spool) put(data []byte) (extent, error) {
	e := extent{s.size, len(data)}
	s.size += int64(len(data))
	_, err := s.writer.Write(data)
	return e, spoolError(err)
}

func (s *spool) get(e extent) ([]byte, error) {
	data := make([]byte, e.length)
	err := s.writer.Flush()
	if err == nil {
		_, err = s.file.ReadAt(data, e.at)
	}
	return data, spoolError(err)
}

func (s *spool) close() { _ = s.file.Close() } // nothing in it is needed any more

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keep the letters in a temporary file: %w. Set TMPDIR to a directory with room for them", err)
}
