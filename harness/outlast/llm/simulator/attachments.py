"""Replaces images, documents and other blocks that are not text by text of as many tokens.

What an image costs depends on its size and on the model, by the rules in the makers' vision
guides. Nothing is ever downloaded, so a file given by its address or its id counts as one page.
"""

import base64
import logging
import re
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from math import ceil, sqrt
from typing import Any

from outlast.io.read.fields import Record, as_str, at, objects
from outlast.llm.prompt.compaction import is_compaction
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import MARKERS, Message, Request, compact_json, digest, json_bytes
from outlast.llm.providers.claude import claude_version

# These two are assumed: the pixels in which a page is shown, and the text on one that is unread.
_PAGE_SIZE = (1_000, 1_300)
_PAGE_TEXT_TOKENS = 2_250

_IMAGES = ("image", "image_url", "input_image")
_DOCUMENTS = ("document", "file", "input_file")
_DATA_PATHS = ("source.data", "image_url.url", "image_url", "file_data", "file.file_data")
_NOT_SHOWN = re.compile(r"encrypted_\w+|data|signature")
_GEMINI_IMAGE_TOKENS = {"low": 280, "medium": 560, "ultra_high": 2_240}
_GEMINI_USUAL_IMAGE_TOKENS, _GEMINI_PAGE_TOKENS = 1_120, 560
_SHRINK_STEP = 0.995


def with_attachments_as_text(request: Request, scale: float) -> Request:
    """Returns the request with only text in its messages. `scale` is the token model's."""
    model = str(request.params.get("model"))
    messages = tuple(message_as_text(message, model, scale) for message in request.messages)
    return request if messages == request.messages else replace(request, messages=messages)


def message_as_text(message: Message, model: str, scale: float) -> Message:
    """Returns the message with text in place of each attachment, as long as it is for `model`."""
    content = message.body.get("content")
    if not isinstance(content, list) or not any(map(_is_attachment, content)):
        return message
    key = ("attachments as text", model, scale)
    if key not in message.memo:
        parts = [_text_part(p, model.lower(), scale) if _is_attachment(p) else p for p in content]
        message.memo[key] = Message.of({**message.body, "content": parts})
    converted: Message = message.memo[key]
    return converted


def _is_attachment(part: Any) -> bool:
    return isinstance(part, dict) and "text" not in part and not is_compaction(part)


def _text_part(part: Record, model: str, scale: float) -> Record:
    text, other_tokens = _contents(part, model)
    # The filler follows from the bytes, so that another image is another prompt.
    seed = digest(json_bytes({name: part[name] for name in part if name not in MARKERS}))
    filler = generate(seed, round(other_tokens / scale)) if other_tokens else ""
    marker = {name: part[name] for name in MARKERS if name in part}
    return {"type": "text", "text": " ".join(filter(None, (filler, text))), **marker}


def _contents(part: Record, model: str) -> tuple[str, int]:
    """Returns the text in a block, and the tokens of whatever else it shows the model."""
    kind = part.get("type")
    if isinstance(part.get("text"), str):
        return part["text"], 0
    if kind in _IMAGES:
        import imagesize

        width, height = imagesize.get(BytesIO(_inline_bytes(part)))
        if min(width, height) <= 0:
            width, height = _PAGE_SIZE
        detail = as_str(at(part, "image_url.detail") or part.get("detail"))
        return "", image_tokens(model, width, height, detail)
    if kind in _DOCUMENTS:
        text, tokens = _document_contents(part, model)
        return as_str(part.get("title")) + as_str(part.get("context")) + text, tokens
    return compact_json(_shown(part)), 0


def _document_contents(part: Record, model: str) -> tuple[str, int]:
    if at(part, "source.type") == "text":
        return as_str(at(part, "source.data")), 0
    if at(part, "source.type") == "content":
        content = at(part, "source.content")
        inner = [_contents(block, model) for block in objects(content)]
        return as_str(content) + "".join(text for text, _ in inner), sum(n for _, n in inner)
    data = _inline_bytes(part)
    with suppress(UnicodeDecodeError):
        if data and not data.startswith(b"%PDF"):
            return data.decode(), 0
    pages = _page_texts(data)
    if "gemini" in model:
        return "", _GEMINI_PAGE_TOKENS * max(1, len(pages))
    page_image = image_tokens(model, *_PAGE_SIZE)
    if not pages:
        return "", _PAGE_TEXT_TOKENS + page_image
    return "\n".join(pages), len(pages) * page_image


def _page_texts(pdf: bytes) -> list[str]:
    """Returns the text of each page of a PDF, or no pages if it cannot be read."""
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        return [page.extract_text() for page in PdfReader(BytesIO(pdf)).pages]
    except Exception:  # A damaged file makes pypdf raise errors of any type.
        return []


def _inline_bytes(part: Record) -> bytes:
    """Returns the file that a block holds in base64, or nothing if it only refers to one."""
    text = next(filter(None, (as_str(at(part, path)) for path in _DATA_PATHS)), "")
    if text.startswith(("http:", "https:")):
        return b""
    try:
        return base64.b64decode(text.rpartition("base64,")[2])
    except ValueError:
        return b""


def _shown(value: Any) -> Any:
    """Returns a block with a hash in place of its encrypted or binary fields, and no markers."""
    if isinstance(value, list):
        return [*map(_shown, value)]
    if not isinstance(value, dict):
        return value
    return {
        name: digest(json_bytes(field)) if _NOT_SHOWN.fullmatch(name) else _shown(field)
        for name, field in value.items()
        if name not in MARKERS
    }


def image_tokens(model: str, width: int, height: int, detail: str = "") -> int:
    """Returns the tokens of an image of this many pixels. An unknown model counts as Claude."""
    if "gemini" in model:
        return _GEMINI_IMAGE_TOKENS.get(detail, _GEMINI_USUAL_IMAGE_TOKENS)
    if gpt := re.search(r"gpt-(\d+)(?:\.(\d+))?", model):
        return _gpt_image_tokens((int(gpt[1]), int(gpt[2] or 0)), width, height, detail)
    _, version = claude_version(model) or ("", (4, 7))
    longest_side, most_patches = (2_576, 4_784) if version >= (4, 7) else (1_568, 1_568)
    shrink = min(1, longest_side / max(width, height))
    return _patches(width * shrink, height * shrink, 28, most_patches)


def _gpt_image_tokens(version: tuple[int, int], width: float, height: float, detail: str) -> int:
    if version <= (5, 1):
        base, per_tile = (70, 140) if version >= (5, 0) else (85, 170)
        shrink = min(1, 2_048 / max(width, height), 768 / min(width, height))
        tiles = ceil(round(width * shrink) / 512) * ceil(round(height * shrink) / 512)
        return base if detail == "low" else base + per_tile * tiles
    if detail == "low":
        most_patches = 256  # The model is shown 512 by 512 pixels.
    elif detail == "high" or (version < (5, 5) and detail != "original"):
        most_patches = 2_500
    else:
        most_patches = 10_000 if version <= (5, 5) else 30_000
    return ceil(_patches(width, height, 32, most_patches) * 6 / 5)


def _patches(width: float, height: float, side: int, most: int) -> int:
    """Returns how many square patches cover an image, once it has shrunk to need at most `most`."""
    shrink = min(1, side * sqrt(most / (width * height)))
    while True:
        columns, rows = (ceil(round(length * shrink) / side) or 1 for length in (width, height))
        if columns * rows <= most:
            return columns * rows
        shrink *= _SHRINK_STEP
