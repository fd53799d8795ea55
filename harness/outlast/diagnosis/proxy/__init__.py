"""`outlast record`: a proxy that changes nothing, and a recorder that works beside it."""
