description: >-
  The agent debugs a small service: it reads files, edits them and runs the tests, round after
  round.
params:
  pause: 30s
  rounds: 20  # of two turns each
  output_tokens: 400  # of each later test run
context_limit: 128k
arms: [prefix, drop-clean-reads, dedupe-reads]
system:
  - You fix bugs in a Python service.
  - {tokens: 800}
files:
  cache.py: {tokens: 1900}
  config.py: {tokens: 700}
  server.py: {tokens: 2600}
  test_cache.py: {tokens: 1400}
turns:
  - user: Requests sometimes get another user's data. Find the race.
    steps:
      - read: [cache.py, config.py, server.py, test_cache.py]
      - run: pytest -q
        output: {tokens: 600}
    reply: {tokens: 300}
  - repeat: "{{rounds}}"
    turns:
      - user: Fix the next failure ({{turn}}).
        idle: "{{pause}}"
        needs: config.py
        steps:
          - read: [cache.py, test_cache.py]
          - edit: cache.py
            change: {tokens: 80}
          - run: pytest -q
            output: {tokens: "{{output_tokens}}"}
        reply: {tokens: 120}
      - user: Now the caller ({{turn}}).
        idle: "{{pause}}"
        steps:
          - edit: server.py
            change: {tokens: 60}
          - run: pytest -q
            output: {tokens: "{{output_tokens}}"}
          - read: server.py
        reply: {tokens: 120}
