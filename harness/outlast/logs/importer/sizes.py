"""Measures each prompt of a transcript, as the counts that `fit` turns into a `TokenModel`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from outlast.bench.context.context import Context, Tool
from outlast.bench.context.render import Renderer
from outlast.llm.prompt.counting import TokenModel, counter_for
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.salt import SALT_DIGITS
from outlast.llm.prompt.tokenizers import DEFAULT_ENCODING, TOKEN_BYTES, tiktoken_tokenizer
from outlast.logs.sessions.transcript import (
    LoggedCompaction,
    ModelCall,
    Transcript,
    TranscriptEvent,
    UserMessage,
)

ReasoningPolicy = bool | Literal["turn"]
"""Whether reasoning is sent back: always, never, or until the user speaks again."""
Size = NDArray[np.float64]
"""A vector of four counts: text tokens, messages, tool calls, and tokens the provider counted."""

_TEXT_ONLY = TokenModel(per_request=0, per_message=0)

# Tokens are cached here because a long log overflows the tokenizer's own cache.
_token_cache: dict[str, bytes] = {}


def tokens_in(text: str) -> int:
    """Count the tokens of a text, caching them until the log is done."""
    if (tokens := _token_cache.get(text)) is None:
        tokens = _token_cache[text] = tiktoken_tokenizer(DEFAULT_ENCODING).tokens(text)
    return len(tokens) // TOKEN_BYTES


def take_counted() -> dict[str, bytes]:
    """Empty the token cache and return its contents. Call this when a log is done."""
    taken = _token_cache.copy()
    _token_cache.clear()
    return taken


def size(text: float = 0, messages: int = 0, calls: int = 0, counted: float = 0) -> Size:
    """Build a `Size` vector."""
    return np.array([text, messages, calls, counted], dtype=float)


_ZERO = size()
_ZERO.flags.writeable = False


def written_tokens(reply: ModelCall) -> int:
    """Count the tokens of a reply's text and tool calls, without its reasoning."""
    calls = [tokens_in(call.name) + tokens_in(call.argument_text) for call in reply.calls]
    return tokens_in(reply.text) + sum(calls)


def thought_tokens(reply: ModelCall) -> int:
    """Return a reply's reasoning tokens: the fitted number, or else those of the logged text."""
    return tokens_in(reply.reasoning) if reply.reasoning_tokens is None else reply.reasoning_tokens


def opening_size(transcript: Transcript) -> Size:
    """Return the size of the system prompt and the tools, as a run will send them."""
    context = Context(tools=tuple(Tool(**tool) for tool in transcript.tools)).with_system(
        "\n\n".join(transcript.system)
    )
    renderer = Renderer("0" * SALT_DIGITS)
    request = Request(renderer.messages(context), renderer.tools(context))
    text = counter_for(_TEXT_ONLY).size(request)
    return size(text, len(request.messages), counted=TokenModel().per_request)


def event_size(event: TranscriptEvent) -> Size:
    """Return what an event adds to the history, with any tool results but without reasoning."""
    if not isinstance(event, ModelCall):
        return size(tokens_in(event.text), messages=1)
    results = sum(tokens_in(call.result) for call in event.calls)
    return size(written_tokens(event) + results, 1 + len(event.calls), len(event.calls))


@dataclass(frozen=True)
class PromptSize:
    """The size of one call's prompt, apart from the system prompt and the tools."""

    reply: ModelCall
    history: Size
    reasoning: dict[ReasoningPolicy, Size]
    """What the history's reasoning adds, for each way of sending it."""
    summary: LoggedCompaction | None
    """The compaction that the history starts with."""


def prompts(transcript: Transcript, thoughts: dict[ModelCall, Size]) -> Iterator[PromptSize]:
    """Yield the prompt size of each call, with the history that the `prefix` arm will hold."""
    events: list[TranscriptEvent] = []
    sizes: dict[TranscriptEvent, Size] = {}
    history = size()
    summary = None
    all_reasoning = turn_reasoning = _ZERO
    for event in transcript.events:
        if isinstance(event, ModelCall):
            reasoning: dict[ReasoningPolicy, Size] = {
                True: all_reasoning,
                "turn": turn_reasoning,
                False: _ZERO,
            }
            yield PromptSize(event, history, reasoning, summary)
        sizes[event] = event_size(event)
        added = [event]
        if isinstance(event, LoggedCompaction):
            added += kept_by(event, events)
            events = []
            history = size()
            summary = event
            all_reasoning = turn_reasoning = size()
        for entry in added:
            thought = thoughts.get(entry, _ZERO) if isinstance(entry, ModelCall) else _ZERO
            # Each sum is a new array, because the earlier ones have been yielded.
            history = history + sizes[entry]
            all_reasoning = all_reasoning + thought
            turn_reasoning = _ZERO if isinstance(entry, UserMessage) else turn_reasoning + thought
        events += added


def kept_by(summary: LoggedCompaction, events: list[TranscriptEvent]) -> list[TranscriptEvent]:
    """Return what a compaction keeps: the newest replies, and the user messages around them."""
    start = len(events)
    replies_left = summary.kept
    while start and not isinstance(events[start - 1], LoggedCompaction):
        if isinstance(events[start - 1], ModelCall):
            if replies_left <= 0:
                break
            replies_left -= 1
        start -= 1
    return events[start:]
