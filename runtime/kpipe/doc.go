// Package kpipe is what handlers and generated code import. It is pure Go, so
// a handler is tested as a plain function, without cgo or a broker.
//
// A handler returns its events, and its error steers the runtime: nil ends the
// record, and any other error or a panic is retried by the schema's policy and
// then dead-lettered, unless it wraps [Permanent], [RetryAfter] or
// [Unavailable]. kpipe never changes a message that it is given, and never
// reuses one that it hands out.
//
// Package kpipekafka runs services and publishes events.
package kpipe

// GeneratedCodeVersion1 is named by generated code, so that code from a newer
// plugin fails to compile against a runtime that cannot run it.
const GeneratedCodeVersion1 = true
