// Package state holds the formats that kpipe stores in Kafka. Every release
// must open what earlier ones wrote; testdata keeps a sample of each.
package state

import (
	"errors"
	"fmt"
)

// ErrNewerFormat marks state that a later release wrote.
var ErrNewerFormat = errors.New("it was written by a newer release of kpipe; upgrade this service")

func checkVersion(what string, got, known int) error {
	switch {
	case got > known:
		return fmt.Errorf("%s has format %d, and this release reads up to %d: %w", what, got, known, ErrNewerFormat)
	case got < 1:
		return fmt.Errorf("%s is corrupt: it has no format version", what)
	}
	return nil
}
