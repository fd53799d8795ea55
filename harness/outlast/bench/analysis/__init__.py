"""Numbers from ledgers. Nothing here knows of the runner, or of how a figure is printed."""
