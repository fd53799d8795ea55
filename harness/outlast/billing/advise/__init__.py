"""Replays an agent's logs to find which of its settings to change, for `outlast advise`."""
