"""Holds what several of the arms in `arms/` share.

- `agent_tool_results` and `agent_compaction` are the steps of the arms that model real agents.
- `server_arm` is the base of the arms that leave the history to the provider's server.
"""
