description: >-
  A reminder to the model is added, changed, removed and added again, as when a user switches plan
  mode.
params:
  reminder_tokens: 330
arms: [prefix, reminder-inline, reminder-in-own-message]
system:
  - You are a coding agent with a plan mode.
  - {tokens: 1500}
files:
  api.py: {tokens: 1500}
  models.py: {tokens: 1100}
  views.py: {tokens: 900}
turns:
  - user: Where do things stand?
    steps:
      - read: api.py
    reply: {tokens: 150}
  - repeat: 8
    user: Plan the next part of the migration ({{turn}}).
    reminder: &plan {tokens: "{{reminder_tokens}}", seed: 1}
    pick: {file: [api.py, models.py, views.py]}
    steps:
      - read: "{{file}}"
    reply: {tokens: 300}
  - repeat: 4
    user: Review that part of the plan ({{turn}}).
    reminder: Review only. List the risks, and change nothing.
    steps:
      - read: models.py
    reply: {tokens: 250}
  - repeat: 6
    user: Carry out the next part ({{turn}}).
    steps:
      - edit: api.py
        change: {tokens: 120}
      - run: pytest -q
        output: {tokens: 250}
    reply: {tokens: 100}
  - repeat: 4
    user: Plan the clean-up ({{turn}}).
    reminder: *plan
    steps:
      - read: views.py
    reply: {tokens: 300}
