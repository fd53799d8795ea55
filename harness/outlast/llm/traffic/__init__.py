"""Sorts the requests that an agent really sent into conversations."""
