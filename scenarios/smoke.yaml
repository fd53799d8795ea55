description: Five short turns, for a quick check. They fit a context window of 4,096 tokens.
arms: [prefix, drop-clean-reads, dedupe-reads, reminder-inline, reminder-in-own-message]
context_limit: 4096
system: You maintain a small Python service.
files:
  app.py: {tokens: 120}
  config.py: {tokens: 80}
turns:
  - repeat: 2
    user: Plan the change ({{turn}}).
    reminder: Plan only. Change no file until the user says so.
    steps:
      - read: [app.py, config.py]
    reply: {tokens: 12}
  - user: Make the change.
    steps:
      - edit: app.py
        change: {tokens: 10}
      - run: pytest -q
        output: {tokens: 40}
    reply: {tokens: 8}
  - user: Check the settings.
    steps:
      - read: config.py
    reply: {tokens: 8}
  - user: Sum up.
    reply: {tokens: 12}
