"""Represents requests as they go to an endpoint, and counts their tokens."""
