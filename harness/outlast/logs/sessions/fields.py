"""Converts a log's fields to counts, times, costs, text and usage.

Log formats change without notice, so a value of the wrong type counts as absent.
"""

import zlib
from typing import Any

from outlast.io.read import limits
from outlast.io.read.fields import parsed
from outlast.io.read.numbers import parse_amount, parse_count, parse_time
from outlast.llm.prompt.messages import compact_json, json_bytes
from outlast.llm.prompt.usage import Usage

IMAGE_TOKENS = 1_000
"""The size that is assumed for an image or any other attachment."""
_HIGHEST_COST = 1e9
_LATEST_TIME = 1e11
_ATTACHMENT_TYPES = (
    "image",
    "image_url",
    "input_image",
    "document",
    "file",
    "input_file",
    "input_audio",
)


def count(value: Any, most: int | None = limits.STEP_TOKENS) -> int | None:
    """Return a count of at most `most`, or None if `value` is no such count."""
    if type(value) is int and value >= 0:
        return value if most is None or value <= most else None
    try:
        return None if value is None else count(parse_count(value), most)
    except ValueError:
        return None


def as_time(value: Any) -> float | None:
    """Return a timestamp as seconds since 1970, or None if `value` is no plausible time."""
    if value is None:
        return None
    try:
        seconds = parse_time(value)
    except ValueError:
        return None
    return seconds if 0 <= seconds < _LATEST_TIME else None


def dollars(value: Any) -> float | None:
    """Return a recorded cost, or None. Agents write 0 for a model whose price they do not know."""
    if not value:
        return None
    try:
        cost = parse_amount(value)
    except ValueError:
        return None
    return cost if 0 < cost < _HIGHEST_COST else None


def text(content: Any) -> str:
    """Return a message's content as text, whether it is a string or a list of parts."""
    if type(content) is str:
        return content
    if not isinstance(content, list):
        return _part_text(content)
    return "\n".join(filter(None, map(_part_text, content)))


def _part_text(part: Any) -> str:
    if part is None or isinstance(part, str):
        return part or ""
    fields = part if isinstance(part, dict) else {}
    if isinstance(words := fields.get("text"), str):
        return words
    if fields.get("type") in _ATTACHMENT_TYPES:
        # Its base64 is not what gets billed. The checksum keeps different pictures different.
        return f"[image {zlib.crc32(json_bytes(part)):08x}]" + " ." * IMAGE_TOKENS
    return compact_json(part)


def parse_if_text(value: Any) -> Any:
    """Return the value of an attribute that may have been stored as a string of JSON."""
    return parsed(value) if isinstance(value, str) else value


def unquoted(value: Any) -> Any:
    """Return the object or list in a string of JSON, which an export may have quoted twice."""
    inner = parse_if_text(parse_if_text(value))
    return inner if isinstance(inner, dict | list) else value


def whole_prompt(logged: int | None, cached: int | None, written: int | None) -> int | None:
    """Return the whole prompt, in a format whose input count is meant to include the cache.

    Anthropic's count leaves the cache out, and some programs pass it on unchanged.
    """
    in_cache = (cached or 0) + (written or 0)
    return logged + in_cache if logged is not None and in_cache > logged else logged


def usage_excluding_cache(
    uncached: Any, read: Any, written: Any, output: Any, reasoning: Any = None
) -> Usage:
    """Return the usage of a format whose input count leaves out what the cache read and wrote."""
    return usage_of_parts(*map(count, (uncached, read, written, output, reasoning)))


def usage_of_parts(
    uncached: int | None,
    read: int | None,
    written: int | None,
    output: int | None,
    reasoning: int | None,
) -> Usage:
    """Return the `usage_excluding_cache` of counts that have already been checked."""
    prompt = (uncached or 0) + (read or 0) + (written or 0)
    if uncached is None or not prompt:
        return Usage()
    return Usage(prompt, read, written, output, reasoning)
