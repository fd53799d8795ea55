description: >-
  The agent investigates ten incidents, with pasted reports, many searches, large logs and pauses.
context_limit: 150k
arms: [prefix, clear-tool-results, summarise, claude-code, codex, opencode, pi]
system:
  - You are a coding agent.
  - {tokens: 2500}
files:
  auth.py: &module {tokens: 1000-5000}
  gateway.py: *module
  limits.py: *module
  queue.py: *module
  retry.py: *module
  storage.py: *module
turns:
  - repeat: 10
    idle: 1m-7m
    user: {tokens: 300-1500}
    pick:
      suspect: [auth.py, gateway.py, limits.py]
      helper: [queue.py, retry.py, storage.py]
    steps:
      - run: journalctl -u api --since -1h
        output: {tokens: 3000-9000}
      - &search
        run: rg -n -C 5 timeout
        output: {tokens: 300-3500}
      - *search
      - *search
      - *search
      - read: "{{suspect}}"
      - read: "{{helper}}"
      - &edit
        edit: "{{suspect}}"
        change: {tokens: 40-250}
      - &test
        run: pytest -x
        output: {tokens: 500-5000}
      - *edit
      - *test
    reply: {tokens: 300-900}
