"""Plays many simulated runs, for `outlast tune` and `outlast sweep`.

- `tune` searches the `candidates` with an `evaluator`, skipping those that are `inactive`.
  `tune_display` reports their `scores`.
- `sweep` plays a `grid` of settings. `crossovers` finds where its winner changes, which
  `sweep_display` and `sweep_charts` report.
- Both play their trials through `playing`, and end their reports with a `run_command`.
"""
