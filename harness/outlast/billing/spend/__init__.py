"""Where the money in agents' own logs went. It only reads, and simulates nothing."""
