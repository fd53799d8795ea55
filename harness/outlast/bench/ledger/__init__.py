"""The run folder: what is written as calls finish, and read by every report."""
