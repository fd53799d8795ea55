"""Reading users' agent logs and request traces, and turning them into scenarios."""
