"""Sends calls to the simulator or to a real server, within the context window and the budget.

An endpoint has one method, `send`. The checks are endpoints too, each wrapped around another.
"""
