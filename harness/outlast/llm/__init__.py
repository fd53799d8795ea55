"""A model provider, real or simulated: its prompts, prices, APIs, cache and endpoints."""
