"""Finds, loads, adapts and chains arms."""
