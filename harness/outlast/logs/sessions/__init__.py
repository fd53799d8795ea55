"""Real agent logs: a path becomes transcripts, whatever its format."""
