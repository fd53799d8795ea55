"""What each of a transcript's prompts holds, in the terms that a `TokenModel` puts a price on."""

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
from outlast.llm.prompt.tokenizers import DEFAULT_ENCODING, WIDTH, tiktoken_tokenizer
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
"""Our tokens of text, messages, tool calls, and tokens that the provider itself counted."""

_TEXT_ONLY = TokenModel(per_request=0, per_message=0)

# A long log overflows the tokenizer's own memory.
_counted: dict[str, bytes] = {}


def tokens_in(text: str) -> int:
    if (tokens := _counted.get(text)) is None:
        tokens = _counted[text] = tiktoken_tokenizer(DEFAULT_ENCODING).tokens(text)
    return len(tokens) // WIDTH


def take_counted() -> dict[str, bytes]:
    """The tokens of each text that was counted. Call this when a log is done."""
    taken = _counted.copy()
    _counted.clear()
    return taken


def size(text: float = 0, messages: int = 0, calls: int = 0, counted: float = 0) -> Size:
    return np.array([text, messages, calls, counted], dtype=float)


_NOTHING = size()
_NOTHING.flags.writeable = False


def written_tokens(reply: ModelCall) -> int:
    """What the model wrote, but for its reasoning."""
    calls = [tokens_in(call.name) + tokens_in(call.argument_text) for call in reply.calls]
    return tokens_in(reply.text) + sum(calls)


def thought_tokens(reply: ModelCall) -> int:
    return tokens_in(reply.reasoning) if reply.reasoning_tokens is None else reply.reasoning_tokens


def opening_size(transcript: Transcript) -> Size:
    """The system prompt and the tools, as a run will send them."""
    context = Context(tools=tuple(Tool(**tool) for tool in transcript.tools)).with_system(
        "\n\n".join(transcript.system)
    )
    renderer = Renderer("0" * SALT_DIGITS)
    request = Request(renderer.messages(context), renderer.tools(context))
    text = counter_for(_TEXT_ONLY).size(request)
    return size(text, len(request.messages), counted=TokenModel().per_request)


def event_size(event: TranscriptEvent) -> Size:
    if not isinstance(event, ModelCall):
        return size(tokens_in(event.text), messages=1)
    results = sum(tokens_in(call.result) for call in event.calls)
    return size(written_tokens(event) + results, 1 + len(event.calls), len(event.calls))


@dataclass(frozen=True)
class PromptSize:
    reply: ModelCall
    history: Size
    reasoning: dict[ReasoningPolicy, Size]
    """What the history's reasoning adds, for each way of sending it."""
    summary: LoggedCompaction | None
    """The compaction that the history starts with."""


def prompts(transcript: Transcript, thoughts: dict[ModelCall, Size]) -> Iterator[PromptSize]:
    """One for each call, with the history that a run of `prefix` will hold."""
    held: list[TranscriptEvent] = []
    sizes: dict[TranscriptEvent, Size] = {}
    history, summary = size(), None
    all_thought = turn_thought = _NOTHING
    for event in transcript.events:
        if isinstance(event, ModelCall):
            reasoning: dict[ReasoningPolicy, Size] = {
                True: all_thought,
                "turn": turn_thought,
                False: _NOTHING,
            }
            yield PromptSize(event, history, reasoning, summary)
        sizes[event], added = event_size(event), [event]
        if isinstance(event, LoggedCompaction):
            added += kept_by(event, held)
            held, history, summary = [], size(), event
            all_thought = turn_thought = size()
        for entry in added:
            thought = thoughts.get(entry, _NOTHING) if isinstance(entry, ModelCall) else _NOTHING
            history, all_thought = history + sizes[entry], all_thought + thought
            turn_thought = _NOTHING if isinstance(entry, UserMessage) else turn_thought + thought
        held += added


def kept_by(summary: LoggedCompaction, held: list[TranscriptEvent]) -> list[TranscriptEvent]:
    """Its newest replies, with the user's messages that lead up to them or follow them."""
    start, replies = len(held), summary.kept
    while start and not isinstance(event := held[start - 1], LoggedCompaction):
        if isinstance(event, ModelCall) and (replies := replies - 1) < 0:
            break
        start -= 1
    return held[start:]
