description: Generated text that outgrows a 1,536-token window, and gives most arms work to do.
system: {tokens: 30}
files:
  ledger.py: {tokens: 90}
  report.py: {tokens: 60}
turns:
  - repeat: 2
    user: {tokens: 14}
    reminder: Plan only. Change no file until the user says so.
    steps:
      - read: [ledger.py, report.py]
    reply: {tokens: 12}
  - repeat: 3
    user: {tokens: 14}
    steps:
      - edit: ledger.py
        change: {tokens: 8}
      - run: pytest -q
        output: {tokens: 130}
    reply: {tokens: 12}
  - user: {tokens: 14}
    steps:
      - read: report.py
    reply: {tokens: 12}
