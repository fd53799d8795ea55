"""The hashes by which a ledger shows what changed between two requests."""

import hashlib
import sys
from typing import NamedTuple

from outlast.llm.prompt.messages import (
    DIGEST_LENGTH,
    Message,
    Request,
    digest,
    json_bytes,
    shared_length,
)

_STRIDE = 16  # messages


class Hashes(NamedTuple):
    system_prompt_hash: str
    tool_manifest_hash: str
    history_hash: str
    prefix_hash: str
    """Of the cache parameters, the tools and the system prompt."""


class Hasher:
    """Goes on from where a request parts from the one before."""

    def __init__(self) -> None:
        self._last = Request(())
        self._states = [hashlib.sha256()]
        """After each whole stride of the history."""

    def __call__(self, request: Request) -> Hashes:
        messages, start = request.messages, request.system_length
        is_aligned = start == self._last.system_length
        same = shared_length(self._last.messages, messages) - start if is_aligned else 0
        del self._states[max(0, same) // _STRIDE + 1 :]
        self._last = request
        while True:
            at, history = start + _STRIDE * (len(self._states) - 1), self._states[-1].copy()
            history.update(_keys(messages[at : at + _STRIDE]))
            if at + _STRIDE > len(messages):
                break
            self._states.append(history)
        system = sys.intern(digest(_keys(messages[:start])))
        tools = request.tools.key if request.tools else digest(b"[]")
        prefix = sys.intern(digest(json_bytes([request.cache_params, tools, system])))
        return Hashes(system, tools, history.hexdigest()[:DIGEST_LENGTH], prefix)


def hashes_of(request: Request) -> Hashes:
    return Hasher()(request)


def _keys(messages: tuple[Message, ...]) -> bytes:
    return "".join([message.key for message in messages]).encode()
