# Run it beside relearn-codebase: the tasks are the same, and only the way of relearning differs.
description: After each compaction the agent reads a short guide, and one of its pages on demand.
params:
  compactions: 4
arms: [prefix]
system: {tokens: 1500}
files:
  SKILL.md: {tokens: 600}
  debugging.md: {tokens: 1800}
  keys.md: {tokens: 2200}
  storage.md: {tokens: 2000}
  target.go: {tokens: 2000}
turns:
  - turns: &session
      - user: Carry on with the cache bug.
        pick: {page: [debugging.md, keys.md, storage.md]}
        steps:
          - read: SKILL.md
          - read: "{{page}}"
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
