# ToolRecall's ten-turn debug loop with five writes, over the four files of `review`.
description: >-
  The user pastes in four files over ten turns, and the agent changes one of them in every second
  turn.
params:
  pause: 0s
  rounds: 5  # of two turns each
tool_style: inline
arms: [prefix, drop-clean-reads, dedupe-reads, supersede-reads, cache-aware]
files:
  cache.py: {tokens: 2400}
  client.py: {tokens: 1900}
  config.py: {tokens: 1250}
  daemon.py: {tokens: 2000}
turns:
  - repeat: "{{rounds}}"
    turns:
      - user: {tokens: 45}
        idle: "{{pause}}"
        steps:
          - read: [cache.py, client.py, config.py, daemon.py]
        reply: {tokens: 512}
      - user: {tokens: 45}
        idle: "{{pause}}"
        steps:
          - read: [cache.py, client.py, config.py, daemon.py]
          - edit: cache.py
            change: {tokens: 100}
        reply: {tokens: 512}
