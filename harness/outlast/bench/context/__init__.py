"""Defines what an arm sees and returns, and renders that as a request.

An `arm` takes a `context` and returns one. A context holds the history as `items`, and the system
prompt as the sections of `system`. `render` turns it into messages, and `files` works out which
files those items let the model know.
"""
