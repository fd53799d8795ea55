"""One reply as each API streams it: its text in pieces, then fresh, cached and output tokens."""

import json
import struct
import zlib


def anthropic(pieces, fresh, cached, output):
    usage = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": 1}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    return [
        {"type": "message_start", "message": {"model": "m", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_delta", "usage": {"output_tokens": output}},
        {"type": "message_stop"},
    ]


def responses(pieces, fresh, cached, output):
    usage = {"input_tokens": fresh + cached, "output_tokens": output}
    usage["input_tokens_details"] = {"cached_tokens": cached}
    content = [{"type": "output_text", "text": "".join(pieces)}]
    item = {"type": "message", "role": "assistant", "content": content}
    return [
        *({"type": "response.output_text.delta", "delta": piece} for piece in pieces),
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r", "output": [], "usage": usage}},
    ]


def gemini(pieces, fresh, cached, output):
    counts = {"promptTokenCount": fresh + cached, "cachedContentTokenCount": cached}
    counts |= {"candidatesTokenCount": output - output // 2, "thoughtsTokenCount": output // 2}
    *first, last = ({"candidates": [{"content": {"parts": [{"text": p}]}}]} for p in pieces)
    last["candidates"][0]["finishReason"] = "STOP"
    return [*first, last | {"usageMetadata": counts}]


def converse(pieces, fresh, cached, output):
    usage = {"inputTokens": fresh, "cacheReadInputTokens": cached, "outputTokens": output}
    return [
        *({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": p}}} for p in pieces),
        {"metadata": {"usage": usage}},
    ]


STREAMS = {api.__name__: api for api in (anthropic, responses, gemini, converse)}


def frame(kind, payload):
    """An event in Bedrock's binary stream."""
    named = ((b":event-type", kind.encode()), (b":message-type", b"event"))
    headers = b"".join(bytes([len(n)]) + n + struct.pack(">BH", 7, len(v)) + v for n, v in named)
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    whole = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + body
    return whole + struct.pack(">I", zlib.crc32(whole))
