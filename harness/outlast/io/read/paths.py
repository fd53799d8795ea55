"""Expands the paths that users type, or set in environment variables."""

import os
from pathlib import Path


def expand_home(path: object) -> str:
    """Return the path with a leading `~` expanded. `~name` stays if there is no such user."""
    typed = os.fspath(path) if isinstance(path, os.PathLike) else path
    return os.path.expanduser(str(typed))  # noqa: PTH111


def env_path(variable: str) -> Path | None:
    """Return the path that an environment variable holds, or None if it is unset or empty."""
    value = os.environ.get(variable)
    return Path(expand_home(value)) if value else None
