"""Starts programs that serve as arms, in any language, and talks to them.

- `program_file` reads the YAML file that says how to start one.
- `scratch` gives a conversation's program its own HOME and an environment with no keys.
- `process` runs the program under `supervisor`, which leaves none of its processes behind.
- `upstream` is the address at which a filter or a proxy finds the model.
- `proxy_client` calls a proxy, and `forwarded` reads what the proxy sends on.
"""
