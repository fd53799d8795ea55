# A script of what the user says and what the agent does.
# Every key is described in docs/scenarios.md.
description: A debug loop over two files.
params: {pause: 30s} # try: outlast sweep my-scenario.yaml --vary pause=30s,10m
context_limit: 128k
tool_style: native # or inline, which pastes results into the user's message
arms: [prefix, dedupe-reads, cache-aware] # what runs when you give no --arm

# Any text is a string, {file: PATH}, or {tokens: N} of seeded filler.
system: You fix bugs in a Python service.
files:
  cache.py: {tokens: 1900}
  config.py: {tokens: 600} # try {file: src/config.py}

turns:
  - user: Find the race.
    reminder: Plan only. Change nothing.
    steps:
      - read: [cache.py, config.py]
    reply: {tokens: 300}

  - repeat: 40
    user: Fix the next one ({{turn}}).
    idle: "{{pause}}" # the pause before the turn, which may let the cache expire
    needs: [config.py] # an arm that dropped it pays to read it again
    steps:
      - read: cache.py
      - edit: cache.py
        change: {tokens: 60}
      - run: pytest -q # never executed
        output: {tokens: 200-600}
    reply: Done.
