package wire

import "crypto/sha256"

// What a Scratch keeps between calls, so that one large output does not pin
// memory in every worker.
const (
	keptBytes = 256 << 10
	keptKeys  = 256
)

// Scratch is reusable working memory for one goroutine. Its zero value is ready.
type Scratch struct {
	encoded, withID []byte
	integerKey      [8]byte
	// seen counts a bundle field's events by the hash of their key, since a
	// string key would allocate.
	seen map[[sha256.Size]byte]uint32
}

// count returns how many times it has been given key since the last forget.
func (s *Scratch) count(key []byte) uint32 {
	if s.seen == nil {
		s.seen = map[[sha256.Size]byte]uint32{}
	}
	hash := sha256.Sum256(key)
	n := s.seen[hash]
	s.seen[hash] = n + 1
	return n
}

// forget starts the counts afresh. Clearing a map takes time in proportion to
// the most that it ever held, so a large one is dropped.
func (s *Scratch) forget() {
	if len(s.seen) > keptKeys {
		s.seen = nil
	}
	clear(s.seen)
}

func (s *Scratch) trim() {
	if cap(s.encoded) > keptBytes {
		s.encoded = nil
	}
	if cap(s.withID) > keptBytes {
		s.withID = nil
	}
}
