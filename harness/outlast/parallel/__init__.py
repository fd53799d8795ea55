"""Runs tasks side by side, and stops them on Ctrl-C.

- `workers` maps a function over tasks, on the pool of `processes` or on a Dask cluster.
- `threads` runs the tasks that wait for a live endpoint.
- `stopping` handles Ctrl-C and SIGTERM.
"""
