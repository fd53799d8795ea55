description: >-
  A coding agent's whole day, with sub-agents, a lunch break, a restart, new MCP tools and a
  compaction.
params:
  pause: 40s  # before each piece of work
  lunch: 50m
arms: [prefix, reminder-inline, dedupe-reads, supersede-reads, mask-observations, cache-aware]
system:
  - You are a coding agent.
  - {tokens: 2500}
files:
  api.py: {tokens: 1500-2500}
  models.py: {tokens: 1000-2000}
  views.py: {tokens: 1500-3000}
  tests.py: {tokens: 1000-2000}
facts:
  branch:
    statement: Everything goes on the branch release-4471.
    question: Which branch does the work go on?
    answer: release-4471
  flaky:
    statement: FLAKY test_refund_rounding passed on the second try.
    question: Which test was flaky?
    answer: test_refund_rounding
turns:
  - user: We are moving billing to the new API today.
    plant: branch
    steps:
      - read: [api.py, models.py]
      - run: pytest -q
        output: {tokens: 1500}
        plant: flaky
    reply: {tokens: 200-400}
  - repeat: 4
    user: Plan the next part ({{turn}}).
    reminder: {tokens: 330, seed: 1}
    idle: 1m
    pick: {file: [api.py, models.py, views.py]}
    steps:
      - read: "{{file}}"
    reply: {tokens: 300-600}
  - user: Find every caller first.
    steps:
      - &explore
        agent:
          name: explore
          system: {tokens: 600}
          task: {tokens: 60}
          steps:
            - run: grep -rn charge
              output: {tokens: 500-1500}
            - read: [views.py, tests.py]
          reply: {tokens: 200-400}
      - *explore
    reply: {tokens: 200}
  - &work
    repeat: 6
    user: Do the next part ({{turn}}).
    idle: "{{pause}}"
    pick: {file: [api.py, models.py, views.py]}
    steps:
      - read: "{{file}}"
      - edit: "{{file}}"
        change: {tokens: 60-200}
      - run: pytest -q
        output: {tokens: 200-900}
    reply: {tokens: 80-200}
  - idle: "{{lunch}}"
    user: Back from lunch. Where were we?
    ask: [branch, flaky]
    reply: {tokens: 200}
  - restart: true
    turns: [*work]
  - add_tools:
      - {name: tracker_search, description: {tokens: 300}}
      - {name: tracker_update, description: {tokens: 400}}
    user: Close the tickets that this fixes.
    steps:
      - {tool: tracker_search, arguments: {query: billing}, output: {tokens: 1200}}
      - {tool: tracker_update, arguments: {id: 812, state: done}, output: Updated.}
    reply: {tokens: 120}
  - compact: true
    turns: [*work]
  - user: Push it.
    ask: branch
    reply: {tokens: 60}
