"""Defines each command as one typed function, for both the command line and Python.

A command has a module of its own name. Its function imports what it needs only when it runs, so
that `outlast --help` starts quickly.
"""
