"""Draws what filled each prompt and where the money went, and shows one call on a click."""
