"""Describes model providers: their addresses, context windows, prices, cache rules and quirks."""
