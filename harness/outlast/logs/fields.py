"""Lenient access to a log's values. Formats drift, so a value of the wrong kind is no value."""

import zlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from outlast.inputs import limits
from outlast.inputs.fields import record
from outlast.inputs.numbers import parse_amount, parse_count
from outlast.wire.messages import compact_json, json_bytes
from outlast.wire.usage import Usage

IMAGE_TOKENS = 1_000
_MEDIA = ("image", "image_url", "input_image", "document", "file", "input_file", "input_audio")
_MILLISECONDS = 1e11  # as seconds, this would be the year 5138


def count(value: Any) -> int | None:
    try:
        number = parse_count(value)
    except ValueError:
        return None
    return number if number <= limits.STEP_TOKENS else None


def moment(value: Any) -> float | None:
    """Seconds since 1970, from an ISO date, seconds or milliseconds."""
    with suppress(ValueError, OverflowError):
        number = parse_amount(value)
        return (number / 1000 if number > _MILLISECONDS else number) if number < 1e14 else None
    with suppress(ValueError, OverflowError):
        date = datetime.fromisoformat(str(value).strip())
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None


def text(content: Any) -> str:
    """Content as text, whether it is a string or a list of parts."""
    parts = content if isinstance(content, list) else [content]
    return "\n".join(filter(None, map(_part_text, parts)))


def _part_text(part: Any) -> str:
    if part is None or isinstance(part, str):
        return part or ""
    fields = record(part)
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
