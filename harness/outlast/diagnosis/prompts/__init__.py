"""Measures how much of many agents' prompts a cache could share, for `outlast prompts`.

Agents that are launched from one template get nearly the same prompt. Such prompts are called
copies here, and the copies of one template form a group.
"""
