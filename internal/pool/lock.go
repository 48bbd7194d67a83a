package pool

import "sync"

// spinTries is a few microseconds, which is many times as long as a worker holds the lock.
const spinTries = 3000

// spinMutex tries for a moment before it sleeps. sync.Mutex sleeps at once when
// other goroutines are runnable, as workers nearly always are, and waking a
// thread costs more than a record.
type spinMutex struct{ sync.Mutex }

func (m *spinMutex) Lock() {
	for range spinTries {
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
