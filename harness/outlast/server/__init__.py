"""The simulator behind an OpenAI-compatible HTTP API."""
