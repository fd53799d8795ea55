description: The time stands at the top of the system prompt.
arms: [prefix, volatile-last]
system:
  - The time is {{now}}.
  - {tokens: 3000}
files:
  service.py: {tokens: 1200}
turns:
  - repeat: 20
    user: Check the service ({{turn}}).
    idle: 45s
    steps:
      - read: service.py
      - run: tail service.log
        output: {tokens: 300}
    reply: {tokens: 150}
