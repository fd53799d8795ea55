"""Prepares a stored run for a resume or a replay. Start with `replan`, which rebuilds its plan.

- `stored_scenarios` loads what the run played, and `stored_profiles` checks its providers.
- `confirmation` makes the user name the code and the endpoint again, and `resume_command` writes
  the command that does so.
- `changes` says what Outlast itself has changed since the run was stored.
- `replay_source` reads one trial's recorded calls.
"""
