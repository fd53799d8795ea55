"""Searches the arms and their settings on the simulator, for `outlast tune`."""
