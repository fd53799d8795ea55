"""Starts programs that serve as arms, in any language, and talks to them.

- `program_file` reads the YAML file that says how to start one. `agent_tools` defines the part for
  a coding agent's tools, and `placeholders` fills in the values.
- `scratch` gives a conversation's program its own HOME and an environment with no keys.
- `process` runs the program under `supervisor`, which leaves none of its processes behind.
- `upstream` is the address at which a program finds the model.
- `proxy_client` calls a proxy, and `forwarded` reads what the proxy sends on.
"""
