"""Where calls go: the simulator, a real server, or a recording of either."""
