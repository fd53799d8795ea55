"""Reads a Claude model's version from its name, and says what follows from that version."""

import re

# Each minimum holds from its version on. A later model than these is taken to be like the last.
_CLAUDE_CACHE_MINIMUMS = {
    "opus": {(3, 0): 1024, (4, 5): 4096, (4, 7): 2048, (4, 8): 1024, (5, 0): 512},
    "sonnet": {(3, 0): 1024, (5, 5): 512},
    "haiku": {(3, 0): 2048, (4, 5): 4096, (5, 5): 512},
    "fable": {(3, 0): 512},
}
_VERSION = r"(?P<major>\d)(?:[-.](?P<minor>\d))?(?!\d)"
_FAMILY = f"(?P<family>{'|'.join(_CLAUDE_CACHE_MINIMUMS)})"
# From these versions on, a model keeps all of its thinking unless it is told otherwise. They come
# from Anthropic's guide to context editing.
_KEEPS_THINKING_FROM = {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5)}


def claude_version(model: str) -> tuple[str, tuple[int, int]] | None:
    """Returns a Claude model's family and version, such as ("opus", (4, 5)), or None for others.

    Any seller's spelling will do, dated or not.
    """
    for pattern in (f"claude-{_FAMILY}-{_VERSION}", f"claude-{_VERSION}-{_FAMILY}"):
        if match := re.search(pattern, model.lower()):
            return match["family"], (int(match["major"]), int(match["minor"] or 0))
    return None


def cache_minimum(model: str) -> int | None:
    """Returns the fewest tokens that a Claude model caches, or None for any other model."""
    family, version = claude_version(model) or ("", (0, 0))
    minimums = _CLAUDE_CACHE_MINIMUMS.get(family, {})
    return next((minimums[start] for start in reversed(minimums) if start <= version), None)


def drops_thinking(model: str) -> bool:
    """Returns whether this is a Claude model that drops its thinking when a turn ends."""
    family, version = claude_version(model) or ("", (0, 0))
    return version < _KEEPS_THINKING_FROM.get(family, (0, 0))
