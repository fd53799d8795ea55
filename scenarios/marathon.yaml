description: A thousand short turns of editing and testing, many times the size of the window.
params:
  pause: 20s
  items: 998
  output_tokens: 100-700  # of each test run
context_limit: 128k
arms: [prefix, dedupe-reads, mask-observations, clear-tool-results, sliding-window, summarise, cache-aware]
system:
  - You maintain a Python service.
  - {tokens: 800}
files:
  api.py: &module {tokens: 800-2500}
  auth.py: *module
  cache.py: *module
  db.py: *module
  jobs.py: *module
  models.py: *module
facts:
  port:
    statement: Staging listens on port 48213.
    question: Which port does staging listen on?
    answer: "48213"
turns:
  - user: We have a long list to get through.
    plant: port
    reply: {tokens: 40}
  - repeat: "{{items}}"
    pick: {file: [api.py, auth.py, cache.py, db.py, jobs.py, models.py]}
    user: Fix item {{turn}} in {{file}}.
    idle: "{{pause}}"
    steps:
      - read: "{{file}}"
      - edit: "{{file}}"
        change: {tokens: 30-120}
      - run: pytest -q
        output: {tokens: "{{output_tokens}}"}
    reply: {tokens: 30-90}
  - user: Deploy it.
    ask: port
    reply: {tokens: 40}
