"""Provider profiles: address, window, prices, cache rule and quirks."""
