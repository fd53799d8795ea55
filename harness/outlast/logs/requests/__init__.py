"""Reads requests that were really sent, from a JSON Lines file, a recording or a run folder."""
