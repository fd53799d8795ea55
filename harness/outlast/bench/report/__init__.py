"""Presents what `analysis` computed, as tables, sentences, JSON, CSV and charts.

`render.py` is the entry point, and `layout.py` decides what the report of one run holds.
"""
