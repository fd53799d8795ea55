"""A log becomes a scenario: recognise its tool calls, fit its counts, redact, write."""
