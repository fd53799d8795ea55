"""Finds where an agent lost its prompt cache, why, and what that cost.

A break is a change to the part of a prompt that was sent before. A miss is a low cache hit on a
prompt that only grew. A marker warning says that cache markers, or their absence, kept tokens out
of the cache. Start reading at `explain.py`.
"""
