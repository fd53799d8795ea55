"""The simulator behind HTTP, in Chat Completions, Anthropic Messages and Responses."""
