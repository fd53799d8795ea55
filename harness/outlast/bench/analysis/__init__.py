"""Computes a run's totals, ratios and verdict from its ledgers.

Nothing here knows how a trial is played, or how a figure is printed.
"""
