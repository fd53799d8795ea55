"""Requests as they go to an endpoint, and their size in tokens."""
