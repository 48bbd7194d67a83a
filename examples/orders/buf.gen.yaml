version: v2
inputs:
  - directory: examples/orders/proto
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  # Optional: kpipe uses this faster codec for the messages that have it.
  - local: [go, tool, protoc-gen-go-vtproto]
    out: gen
    opt: [paths=source_relative, features=marshal+unmarshal+unmarshal_unsafe+size]
  - local: [go, tool, protoc-gen-kpipe]
    out: gen
    opt: paths=source_relative
    strategy: all
