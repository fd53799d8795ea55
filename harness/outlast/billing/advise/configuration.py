"""Reads the present values of the settings that `advise` tries from an agent's own configuration.

These files may hold keys. So a value is taken only if it is a number or one of the setting's own
choices, and no error repeats anything that a file holds.
"""

import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import json5

from outlast.billing.advise.agent_settings import NO_LIMIT, AgentSettings, Setting, Value
from outlast.errors import InputError
from outlast.io.read.fields import as_dict
from outlast.io.read.text import read_text
from outlast.io.write.terminal import warn
from outlast.logs.sessions.discovery import with_tilde


class PresentValue(NamedTuple):
    """The value that a setting has now."""

    value: Value
    source: str = ""
    """The file or the variable that sets it. It is empty for a value that the logs show."""
    path: tuple[str, ...] = ()
    """Its place in that file, if that overrides the setting's usual place."""


def configured_values(agent: AgentSettings, settings: Sequence[Setting]) -> dict[str, PresentValue]:
    """Return the value of each setting that the user's files or environment set, by its name."""
    found = {}
    for file in agent.files():
        document = _parsed(file)
        for setting in settings:
            for path in _paths_to(setting, document):
                if (value := _checked(setting, _at(document, path))) is not None:
                    overriding = path if path[0] in ("profiles", "env") else ()
                    found[setting.name] = PresentValue(value, with_tilde(file), overriding)
    for setting in settings:
        text = os.environ.get(setting.variable) if setting.variable else None
        if (value := _checked(setting, text)) is not None:
            found[setting.name] = PresentValue(value, f"${setting.variable}")
    return found


def _parsed(file: Path) -> object:
    """Return what a file holds, or None if it is absent, empty or damaged."""
    try:
        text = read_text(file) if file.exists() else ""
        if not text.strip():
            return None
        return tomllib.loads(text) if file.suffix == ".toml" else json5.loads(text)
    except (InputError, OSError, ValueError, RecursionError):
        warn(
            f"{with_tilde(file)}: this file is damaged or cannot be read, so its settings are "
            "inferred from the logs. Check its syntax and permissions."
        )
        return None


def _paths_to(setting: Setting, document: object) -> Iterator[tuple[str, ...]]:
    """Yield the places in a file that may set the setting. A later one overrides the earlier."""
    if setting.arm_setting:
        yield tuple(setting.arm_setting.split("."))  # This is the value for all models.
    if setting.path:
        yield setting.path
        if isinstance(profile := _at(document, ("profile",)), str):
            yield ("profiles", profile, *setting.path)  # Codex has these.
        if setting.variable:
            yield ("env", setting.variable)  # Claude Code has these.


def _at(document: object, path: tuple[str, ...]) -> object:
    return as_dict(document, *path[:-1]).get(path[-1])


def _checked(setting: Setting, value: object) -> Value:
    """Return the value if the setting can have it, and otherwise None."""
    kind = type(setting.values[0])
    if kind is not int:
        return value if type(value) is kind and value in setting.values else None
    if isinstance(value, str) and value.isdecimal() and len(value) < len(str(NO_LIMIT)):
        value = int(value)
    return value if type(value) is int and 0 < value <= NO_LIMIT else None
