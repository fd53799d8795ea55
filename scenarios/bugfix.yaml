description: A debug loop of reads, edits and test runs over a small service.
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
  - repeat: 20
    turns:
      - user: Fix the next failure ({{turn}}).
        idle: 30s
        needs: config.py
        steps:
          - read: [cache.py, test_cache.py]
          - edit: cache.py
            change: {tokens: 80}
          - run: pytest -q
            output: {tokens: 400}
        reply: {tokens: 120}
      - user: Now the caller ({{turn}}).
        idle: 30s
        steps:
          - edit: server.py
            change: {tokens: 60}
          - run: pytest -q
            output: {tokens: 400}
          - read: server.py
        reply: {tokens: 120}
