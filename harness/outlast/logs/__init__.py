"""Real agent logs, turned into scenarios: detect, read, recognise, fit, redact, write."""
