"""Serves the simulator over HTTP, as Chat Completions, Anthropic Messages and Responses."""
