version: v2
modules:
  - path: proto
  - path: internal/state/proto
  - path: test/proto
  - path: test/chaos/proto
  - path: examples/orders/proto
  - path: bench/proto
lint:
  use:
    - STANDARD
  except:
    # An rpc's argument and result are events, which many rpcs share.
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
    - RPC_REQUEST_RESPONSE_UNIQUE
breaking:
  use:
    - FILE
