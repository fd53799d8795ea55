"""Expands the paths that users type."""

import os


def expand_home(path: object) -> str:
    """Return the path with a leading `~` expanded. `~name` stays if there is no such user."""
    typed = os.fspath(path) if isinstance(path, os.PathLike) else path
    return os.path.expanduser(str(typed))  # noqa: PTH111
