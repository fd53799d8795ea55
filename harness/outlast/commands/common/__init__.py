"""Holds what the commands share: their flags, their inputs, and the checks on --output."""
