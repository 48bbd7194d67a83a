version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    rules:
      # These see the pointer checks that cgo writes around a call, not the source.
      - {path: internal/kafka/, linters: [gocritic], text: "^(dupSubExpr|underef):"}

  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.ReadCloser).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming

    # The layers, from the top. A package imports only those above it.
    depguard:
      rules:
        kafka-client:
          files: ["$all", "!**/internal/kafka/**", "!**/bench/programs/**"]
          deny: [{pkg: github.com/confluentinc/confluent-kafka-go, desc: only internal/kafka talks to librdkafka}]
        example:
          files: ["**/examples/**"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal, desc: a user's project cannot import it}]
        checker:
          files: ["**/test/chaos/check/**"]
          list-mode: strict
          allow: [$gostd, github.com/twmb/franz-go, github.com/kpipe-go/kpipe/test/chaos/gen]
        top:
          files: ["**/internal/{binding,record}/**", "!$test"]
          list-mode: strict
          allow: [$gostd, google.golang.org/protobuf]
        handler-api:
          files: ["**/runtime/kpipe/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, google.golang.org/protobuf, github.com/kpipe-go/kpipe/internal/binding]
        above-schema:
          files: ["**/internal/{binding,record}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/schema, desc: &layers it is in a lower layer}]
        above-wire:
          files: ["**/internal/{binding,record,schema}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/wire, desc: *layers}]
        above-state:
          files: ["**/internal/{binding,record,schema,wire}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/state, desc: *layers}]
        above-engine:
          files: ["**/internal/{binding,record,schema,wire,state}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/engine, desc: *layers}]
        above-invoke:
          files: ["**/internal/{binding,record,schema,wire,state,engine}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/invoke, desc: *layers}]
        above-pool:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/pool, desc: *layers}]
        above-kafka:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/kafka, desc: *layers}]
        above-checkpoint:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool,kafka}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/checkpoint, desc: *layers}]
        above-admin:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool,kafka,checkpoint}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/admin, desc: *layers}]
        above-deadletter:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool,kafka,checkpoint,admin}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/deadletter, desc: *layers}]
        above-consumer:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool,kafka,checkpoint,admin,deadletter}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/consumer, desc: *layers}]
        above-publish:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool,kafka,checkpoint,admin,deadletter,consumer}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/publish, desc: *layers}]
        above-ops:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool,kafka,checkpoint,admin,deadletter,consumer,publish}/**", "!$test"]
          deny: [{pkg: github.com/kpipe-go/kpipe/internal/ops, desc: *layers}]
        above-wiring:
          files: ["**/internal/{binding,record,schema,wire,state,engine,invoke,pool,kafka,checkpoint,consumer,publish,admin,deadletter,ops}/**", "!$test"]
          deny:
            - {pkg: github.com/kpipe-go/kpipe/runtime/kpipekafka, desc: *layers}
            - {pkg: github.com/kpipe-go/kpipe/runtime/kpipetest, desc: *layers}

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
