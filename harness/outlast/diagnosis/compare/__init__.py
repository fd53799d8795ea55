"""Finds why one run did not reuse the cache of another, for `outlast compare`."""
