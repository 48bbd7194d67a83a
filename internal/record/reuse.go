package record

import "sync"

var spare sync.Pool

// NewBatch returns an empty batch, with the memory of a recycled one if there is any.
func NewBatch() Batch {
	if b, ok := spare.Get().(*Batch); ok {
		return (*b)[:0]
	}
	return make(Batch, 0, 512)
}

// Recycle gives up a batch that nothing refers to any more.
func Recycle(b Batch) {
	if cap(b) > 0 {
		spare.Put(&b)
	}
}
