package engine

import "slices"

// fifo is a queue whose memory follows its length.
type fifo[T any] struct {
	items []T
	first int
}

func (q *fifo[T]) len() int  { return len(q.items) - q.first }
func (q *fifo[T]) front() *T { return &q.items[q.first] }
func (q *fifo[T]) all() []T  { return q.items[q.first:] }

func (q *fifo[T]) push(item T) {
	if len(q.items) == cap(q.items) && q.first > len(q.items)/2 {
		q.items, q.first = slices.Delete(q.items, 0, q.first), 0
	}
	q.items = append(q.items, item)
}

func (q *fifo[T]) pop() T {
	var zero T
	item := q.items[q.first]
	q.items[q.first] = zero
	q.first++
	return item
}

// heap yields the item with the smallest key. Keys stand beside the items, so
// that sifting follows no pointers; container/heap would box every entry.
type heap[T any] struct{ entries []entry[T] }

type entry[T any] struct {
	key  uint64
	item T
}

func (h *heap[T]) len() int       { return len(h.entries) }
func (h *heap[T]) minKey() uint64 { return h.entries[0].key }
func (h *heap[T]) min() T         { return h.entries[0].item }

func (h *heap[T]) push(key uint64, item T) {
	h.entries = append(h.entries, entry[T]{key, item})
	for i := len(h.entries) - 1; i > 0 && h.entries[(i-1)/2].key > key; i = (i - 1) / 2 {
		h.entries[i], h.entries[(i-1)/2] = h.entries[(i-1)/2], h.entries[i]
	}
}

func (h *heap[T]) pop() T {
	item, last := h.min(), len(h.entries)-1
	h.entries[0], h.entries[last] = h.entries[last], entry[T]{}
	h.entries = h.entries[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h.entries[child+1].key < h.entries[child].key {
			child++
		}
		if h.entries[i].key <= h.entries[child].key {
			break
		}
		h.entries[i], h.entries[child] = h.entries[child], h.entries[i]
	}
	return item
}

// deleteFunc removes the items for which stale reports true.
func (h *heap[T]) deleteFunc(stale func(T) bool) {
	old := h.entries
	h.entries = nil
	for _, e := range old {
		if !stale(e.item) {
			h.push(e.key, e.item)
		}
	}
}
