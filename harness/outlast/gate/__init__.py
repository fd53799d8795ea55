"""Fails a build when a run is worse than its baseline: `outlast check` and `outlast nightly`."""
