"""Paths as people type them."""

import os


def expand_home(path: object) -> str:
    """The path with a leading `~` expanded. `~name` stays as it is if there is no such user."""
    typed = os.fspath(path) if isinstance(path, os.PathLike) else path
    return os.path.expanduser(str(typed))  # noqa: PTH111
