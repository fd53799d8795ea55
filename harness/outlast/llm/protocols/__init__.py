"""The wire APIs, one module each, and what they share. Chat Completions is the internal form."""
