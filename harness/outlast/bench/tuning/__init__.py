"""Plays many simulated runs, for `outlast tune` and `outlast sweep`. Both use `playing`.

- `tune` searches the `candidates` with an `evaluator`, and `display` reports its `scores`.
- `sweep` plays a `grid` of settings. `crossovers` finds where its winner changes, which
  `sweep_display` and `sweep_charts` report.
"""
