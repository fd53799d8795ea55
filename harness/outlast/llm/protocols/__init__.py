"""Reads and writes the providers' HTTP APIs, with a module for each and some that they share.

Inside Outlast, every request and reply has the form of Chat Completions. A module whose name ends
in `_server` speaks the server's side of its API.
"""
