"""Scenarios: the YAML format, and the script of steps that it unfolds into."""
