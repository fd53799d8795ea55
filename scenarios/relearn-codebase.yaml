# Run it beside relearn-skill: the tasks are the same, and only the way of relearning differs.
description: After each compaction the agent reads the code base again to find its bearings.
params:
  compactions: 4
arms: [prefix]
system: {tokens: 1500}
files:
  cache.go: {tokens: 9000}
  dagql.go: {tokens: 8000}
  digest.go: {tokens: 4000}
  engine.go: {tokens: 7000}
  session.go: {tokens: 6000}
  solver.go: {tokens: 8000}
  target.go: {tokens: 2000}
turns:
  - turns: &session
      - user: Carry on with the cache bug.
        steps:
          - read: [cache.go, dagql.go]
          - read: [digest.go, engine.go]
          - read: [session.go, solver.go]
        reply: {tokens: 300}
      - repeat: 8
        user: Try the next idea ({{turn}}).
        steps:
          - read: target.go
          - edit: target.go
            change: {tokens: 80}
          - run: go test ./...
            output: {tokens: 1500}
        reply: {tokens: 150}
  - repeat: "{{compactions}}"
    compact: true
    turns: *session
