version: v2
inputs:
  - directory: test/chaos/proto
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-vtproto]
    out: gen
    opt: [paths=source_relative, features=marshal+unmarshal+unmarshal_unsafe+size]
  - local: [go, tool, protoc-gen-kpipe]
    out: gen
    opt: paths=source_relative
    strategy: all
