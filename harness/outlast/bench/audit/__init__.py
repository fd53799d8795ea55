"""Checks what an arm's prompt still holds, and what the agent would have to fetch again.

Start with `auditor.py`, which brings the other modules together for one conversation.
"""
