"""Prints and saves results in every output format, and shows progress, notes and warnings."""
