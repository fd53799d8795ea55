description: The system prompt starts with the current time, which breaks the cache at every call.
params:
  pause: 45s
  system_tokens: 3000
arms: [prefix, volatile-last]
system:
  - The time is {{now}}.
  - {tokens: "{{system_tokens}}"}
files:
  service.py: {tokens: 1200}
turns:
  - repeat: 20
    user: Check the service ({{turn}}).
    idle: "{{pause}}"
    steps:
      - read: service.py
      - run: tail service.log
        output: {tokens: 300}
    reply: {tokens: 150}
