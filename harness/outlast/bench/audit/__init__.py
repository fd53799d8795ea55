"""Checking what an arm's prompt still holds, and what the agent would have to fetch again."""
