"""Carries out the trials of a plan. Start with `run`, which also writes the run folder.

- `caps` limits what a run may spend, and `cost_forecast` says beforehand what it will.
- `dispatch` plays the trials in turn, on threads or on worker processes.
- `in_memory` plays a single trial with no folder.
"""
