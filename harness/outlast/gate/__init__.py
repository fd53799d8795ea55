"""The CI gate, and the nightly run that uses it."""
