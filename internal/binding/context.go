package binding

import (
	"context"
	"fmt"
	"strings"
)

// Header is one Kafka record header. A nil Value is Kafka's null.
type Header struct {
	Key   string
	Value []byte
}

// CallKey finds the running handler call in a context.
type CallKey struct{}

// HeadersKey finds the []Header of a publish in a context.
type HeadersKey struct{}

// PublishHeaders returns the headers that kpipe.ContextWithHeader put in ctx.
func PublishHeaders(ctx context.Context) []Header {
	headers, _ := ctx.Value(HeadersKey{}).([]Header)
	return headers
}

// WithHeader returns a copy of headers in which key has the given value.
func WithHeader(headers []Header, key string, value []byte) []Header {
	out := make([]Header, 0, len(headers)+1)
	for _, h := range headers {
		if h.Key != key {
			out = append(out, h)
		}
	}
	return append(out, Header{key, value})
}

// CheckHeaders refuses names that kpipe keeps for itself or Kafka's client would cut short.
func CheckHeaders(headers []Header) error {
	for _, h := range headers {
		switch {
		case h.Key == "" || strings.ContainsRune(h.Key, 0):
			return fmt.Errorf("header name %q: want a name that is not empty and has no NUL", h.Key)
		case strings.HasPrefix(h.Key, "kpipe-"):
			return fmt.Errorf("header name %q: names that start with kpipe- are reserved", h.Key)
		}
	}
	return nil
}
