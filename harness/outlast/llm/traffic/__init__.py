"""Requests that an agent really sent, sorted into conversations."""
