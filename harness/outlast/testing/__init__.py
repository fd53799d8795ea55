"""For a user's own tests: the pytest plugin, and the endpoint that its fixture gives."""
