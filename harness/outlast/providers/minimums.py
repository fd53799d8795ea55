"""The shortest prefix that each Claude model caches, from Anthropic's guide, read 2026-12-25."""

import re

# From each version on. A later model than these is taken to be like the last.
_MINIMUMS = {
    "opus": {(3, 0): 1024, (4, 5): 4096, (4, 7): 2048, (4, 8): 1024, (5, 0): 512},
    "sonnet": {(3, 0): 1024, (5, 5): 512},
    "haiku": {(3, 0): 2048, (4, 5): 4096, (5, 5): 512},
    "fable": {(3, 0): 512},
}
_VERSION = r"(?P<major>\d)(?:[-.](?P<minor>\d))?(?!\d)"
_FAMILY = f"(?P<family>{'|'.join(_MINIMUMS)})"


def claude_version(model: str) -> tuple[str, tuple[int, int]] | None:
    """A Claude's family and version. Any seller's spelling will do, dated or not."""
    for name in (f"claude-{_FAMILY}-{_VERSION}", f"claude-{_VERSION}-{_FAMILY}"):
        if found := re.search(name, model.lower()):
            return found["family"], (int(found["major"]), int(found["minor"] or 0))
    return None


def cache_minimum(model: str) -> int | None:
    """None unless it is a Claude."""
    family, version = claude_version(model) or ("", (0, 0))
    steps = _MINIMUMS.get(family, {})
    return next((steps[start] for start in reversed(steps) if start <= version), None)
