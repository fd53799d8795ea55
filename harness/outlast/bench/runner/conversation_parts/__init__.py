"""Holds what a conversation does around its main call, one module for each job.

- `arm_env` is what the arm may ask, and `server_view` shows its prompt after the server's edits.
- `compactions`, `pings` and `probes` make the calls that are not steps.
- `whole_history` keeps the history that no arm has edited.
"""
