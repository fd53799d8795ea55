"""Reading users' files and writing results. Nothing here knows about models."""
