"""A log's counts, times and texts. Formats drift, so a value of the wrong kind is no value."""

import zlib
from contextlib import suppress
from typing import Any

from outlast.io.read import limits
from outlast.io.read.fields import as_dict
from outlast.io.read.numbers import parse_amount, parse_count, parse_time
from outlast.llm.prompt.messages import compact_json, json_bytes
from outlast.llm.prompt.usage import Usage

_DEAREST = 1e9
IMAGE_TOKENS = 1_000
_MEDIA = ("image", "image_url", "input_image", "document", "file", "input_file", "input_audio")


def count(value: Any, most: int | None = limits.STEP_TOKENS) -> int | None:
    if type(value) is int and value >= 0:
        return value if most is None or value <= most else None
    try:
        return None if value is None else count(parse_count(value), most)
    except ValueError:
        return None


def as_time(value: Any) -> float | None:
    try:
        return None if value is None or not 0 <= (seconds := parse_time(value)) < 1e11 else seconds
    except ValueError:
        return None


def dollars(value: Any) -> float | None:
    """A recorded cost. Agents write 0 for a model whose price they do not know."""
    with suppress(ValueError):
        return cost if value and 0 < (cost := parse_amount(value)) < _DEAREST else None
    return None


def text(content: Any) -> str:
    """Content as text, whether it is a string or a list of parts."""
    if type(content) is str:
        return content
    if not isinstance(content, list):
        return _part_text(content)
    return "\n".join(filter(None, map(_part_text, content)))


def _part_text(part: Any) -> str:
    if part is None or isinstance(part, str):
        return part or ""
    fields = as_dict(part)
    if isinstance(fields.get("text"), str):
        return str(fields["text"])
    if fields.get("type") in _MEDIA:
        # Its base64 is not what gets billed. The checksum keeps different pictures different.
        return f"[image {zlib.crc32(json_bytes(part)):08x}]" + " ." * IMAGE_TOKENS
    return compact_json(part)


def usage_apart(
    uncached: Any, read: Any, written: Any, output: Any, reasoning: Any = None
) -> Usage:
    """Usage from a format whose input count leaves out what the cache read and wrote."""
    fresh, cached, stored = count(uncached), count(read), count(written)
    prompt = (fresh or 0) + (cached or 0) + (stored or 0)
    if fresh is None or not prompt:
        return Usage()
    return Usage(prompt, cached, stored, count(output), count(reasoning))
