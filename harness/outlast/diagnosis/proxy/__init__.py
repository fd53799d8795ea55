"""Records an agent's traffic through a proxy that changes nothing, for `outlast record`."""
