# These messages stand apart because vtprotobuf's plugin refuses editions.
version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen/editionspb
    opt: paths=source_relative
