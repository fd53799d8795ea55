"""Which of an agent's own settings to change, from replays of its logs."""
