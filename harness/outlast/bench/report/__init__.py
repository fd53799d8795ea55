"""Presentation: what `analysis` found, as tables, sentences, data and charts."""
