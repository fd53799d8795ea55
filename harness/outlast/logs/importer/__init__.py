"""Turns an agent's session log into a scenario that can be replayed.

`workloads` decides which arguments of a run are logs. `importing` then takes each log through
these steps:

1. `fit` finds how our token counts, which `sizes` supplies, map onto those that the log recorded.
2. `convert` builds the scenario's data. It asks `logged_provider` which models served the calls
   and what was cached, `quotes` which earlier results each call relied on, and `redaction` whether
   to keep the log's text or only its size.
3. `import_notes` describes the result to the user.
4. `writer` formats the data as YAML, if a scenario file is wanted.
"""
