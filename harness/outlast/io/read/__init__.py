"""Reads what users give: text files, YAML, JSON, paths, and numbers with units."""
