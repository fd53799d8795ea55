"""Simulates a provider's prompt cache, from nothing but requests, replies and their times."""
