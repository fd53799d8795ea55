"""Defines the errors that reach users, each with its exit code."""

import difflib
from collections.abc import Iterable

_MOST_CHOICES_LISTED = 30


class OutlastError(Exception):
    """A failure whose message is complete: it is printed without a traceback."""

    exit_code = 1


class CheckFailed(OutlastError):
    """A gate or a replay found a difference."""


class InputError(OutlastError):
    """Bad input. The message names the file, the place and the fix."""

    exit_code = 2


class CutShort(OutlastError):
    """The endpoint, the budget or the disk stopped the work."""

    exit_code = 3


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `choices` for `word`, or else lists them."""
    names = sorted(choices)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]!r}?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:_MOST_CHOICES_LISTED])}."
