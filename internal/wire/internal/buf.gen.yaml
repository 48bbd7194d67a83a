version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen/testpb
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-vtproto]
    out: gen/testpb
    opt: [paths=source_relative, features=marshal+unmarshal+unmarshal_unsafe+size]
