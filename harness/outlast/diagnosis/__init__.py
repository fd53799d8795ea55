"""Finding out why a prompt cache broke."""
