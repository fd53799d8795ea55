"""Writes the run folder as calls finish, and reads it back for every report."""
