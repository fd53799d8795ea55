"""Measuring an endpoint with a few dozen small calls, to write its profile."""
