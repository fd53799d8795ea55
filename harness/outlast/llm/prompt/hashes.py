"""Hashes the sections of a request, so that a ledger shows which of them changed between calls."""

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

# The history's hash is saved after every so many messages. Without these checkpoints, a call with
# 3,000 messages takes about twice the CPU of one with 100, and the target is 1.5 times.
_CHECKPOINT_MESSAGES = 16


class Hashes(NamedTuple):
    """The hash of each section of a request, as a cache sees it."""

    system_prompt_hash: str
    tool_manifest_hash: str
    history_hash: str
    prefix_hash: str
    """The hash of the cache parameters, the tools and the system prompt together."""


class Hasher:
    """Hashes the successive requests of a conversation, without hashing shared history again."""

    def __init__(self) -> None:
        self._previous = Request(())
        self._checkpoints = [hashlib.sha256()]
        self._opening: object = None
        """The last request's parameters, tools and system messages, which seldom change."""
        self._system = self._tools = self._prefix = ""

    def __call__(self, request: Request) -> Hashes:
        system_messages = request.messages[: request.system_length]
        opening = (request.cache_params, request.tools, system_messages)
        if opening != self._opening:
            self._opening = opening
            # Many ledger lines repeat these hashes, so interning them saves memory.
            self._system = sys.intern(digest(_joined_keys(system_messages)))
            self._tools = request.tools.key if request.tools else digest(b"[]")
            together = json_bytes([request.cache_params, self._tools, self._system])
            self._prefix = sys.intern(digest(together))
        return Hashes(self._system, self._tools, self._hash_history(request), self._prefix)

    def _hash_history(self, request: Request) -> str:
        """Hash the messages after the system prompt, from the last checkpoint that still holds."""
        messages = request.messages
        history_start = request.system_length
        unchanged = 0
        if history_start == self._previous.system_length:
            unchanged = max(0, shared_length(self._previous.messages, messages) - history_start)
        self._previous = request
        del self._checkpoints[unchanged // _CHECKPOINT_MESSAGES + 1 :]
        while True:
            start = history_start + _CHECKPOINT_MESSAGES * (len(self._checkpoints) - 1)
            end = start + _CHECKPOINT_MESSAGES
            state = self._checkpoints[-1].copy()
            state.update(_joined_keys(messages[start:end]))
            if end > len(messages):
                return state.hexdigest()[:DIGEST_LENGTH]
            self._checkpoints.append(state)


def hashes_of(request: Request) -> Hashes:
    """Return the hashes of a single request. `Hasher` is faster for a whole conversation."""
    return Hasher()(request)


def _joined_keys(messages: tuple[Message, ...]) -> bytes:
    return "".join([message.key for message in messages]).encode()
