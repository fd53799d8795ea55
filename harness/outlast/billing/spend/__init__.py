"""Adds up what the calls in agents' own logs cost, for `outlast spend`. It simulates nothing."""
