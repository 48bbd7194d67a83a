package kafka

// #include <stdlib.h>
// #ifdef __GLIBC__
// #include <malloc.h>
// #else
// static int malloc_trim(size_t pad) { return 0; }
// #endif
import "C"

// ReleaseMemory gives what librdkafka has freed back to the system. glibc keeps
// the peak of each of its arenas, and every new client's threads may pick others.
func ReleaseMemory() { C.malloc_trim(0) }
