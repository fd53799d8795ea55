"""Runs programs as arms over messages: `filter_arm` and `proxy_arm`, both built on `program_arm`.

`bench/external/` starts their processes. Whole agents are played by `bench/runner/agents/`.
"""
