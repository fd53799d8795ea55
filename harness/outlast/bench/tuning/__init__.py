"""Searching arms and their settings on the simulator."""
