"""Applies the edits that a request asks for, and returns the prompt that the model would see."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from outlast.io.read.fields import Record
from outlast.llm.prompt.compaction import compaction_index, simulated_signature
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import MARKERS, Message, Request, digest, json_bytes
from outlast.llm.providers.assumptions import EditAssumptions
from outlast.llm.providers.edit_settings import (
    COMPACT_NOW,
    ClearThinking,
    ClearToolUses,
    CompactAtThreshold,
    CompactAtTrigger,
    CompactNow,
    CompactOnDemand,
    Edit,
    Truncate,
)
from outlast.llm.simulator.edits.clearing import ToolUseClearer, clear_thinking

_LARGEST_SUMMARY_SHARE = 0.25
# A simulated OpenAI item holds no text, like a real one, but tells us its summary's size.
_ENCRYPTED_SUMMARY = re.compile(r"simulated-(?P<edit>\w+)-(?P<tokens>\d{1,6})-\w+")


class ServerCompaction(NamedTuple):
    """A compaction that the server makes in a call."""

    source: Request
    """The prompt of the pass that summarises."""
    block: Record
    """The block or item with which the reply opens."""
    summary_tokens: int
    ends_call: bool
    """Whether the reply is the block alone, with no pass that answers."""
    reads_cache: bool


class EditedRequest(NamedTuple):
    """What the server makes of a request."""

    request: Request
    """The prompt from which the model answers.

    Its history is the end of the one that was sent, in which messages may have been altered. Before
    that stands the summary of any compaction.
    """
    cleared: tuple[Record, ...] = ()
    """What was cleared, as Anthropic reports it in `applied_edits`."""
    compaction: ServerCompaction | None = None

    @property
    def before_compaction(self) -> Request:
        """The prompt of the call's first pass, whether that summarises or answers."""
        return self.compaction.source if self.compaction else self.request

    @property
    def cleared_tool_uses(self) -> int:
        return sum(report.get("cleared_tool_uses", 0) for report in self.cleared)


class ContextEditor:
    """Edits requests as a provider's server would. `window` is its model's context window."""

    def __init__(self, assumed: EditAssumptions, counter: TokenCounter, window: int) -> None:
        self._assumed = assumed
        self._counter = counter
        self._window = window
        self._scales: dict[str, float] = {}
        """The scale of each earlier call that had one, by the key of its last message."""

    def edit(
        self, request: Request, edits: Sequence[Edit], scale: float | None = None
    ) -> EditedRequest:
        """Returns the request after these edits, and without what an earlier compaction replaced.

        `scale` is the provider's tokens for each of ours, where a log or an endpoint has shown it.
        """
        request = self._from_last_compaction(request)
        cleared = []
        for edit in edits:
            if isinstance(edit, ClearThinking | ClearToolUses):
                request, report = self._clear(request, edit, scale)
                cleared += [report] if report else []
            elif isinstance(edit, Truncate):
                request = self._truncate(request, scale or 1)
            elif self._compaction_is_due(request, edit, scale or 1):
                return self._compact(request, edit, scale or 1)._replace(cleared=tuple(cleared))
        return EditedRequest(request, tuple(cleared))

    def after_compaction(self, request: Request, block: Record) -> Request:
        """Returns the prompt from which the model answered, in a call that made this compaction."""
        return _with_history(request, (self._summary_message(block),))

    def _from_last_compaction(self, request: Request) -> Request:
        """Returns the request with the summary of its last compaction in place of all before it."""
        messages = request.messages
        for position in reversed(range(len(messages))):
            if (index := compaction_index(messages[position])) is not None:
                block, *rest = messages[position].body["content"][index:]
                reply = Message.of({**messages[position].body, "content": rest})
                has_reply = reply.text or reply.calls or reply.reasoning
                later = messages[position + 1 :]
                if has_reply:
                    later = (reply, *later)
                retained = _retained(block, messages[request.system_length : position])
                return _with_history(request, (*retained, self._summary_message(block), *later))
        return request

    def summary_text(self, block: Record) -> str:
        """Returns what the model sees for a compaction: filler, if the summary is encrypted."""
        text = block.get("content")
        if not isinstance(text, str):
            encrypted = str(block.get("encrypted_content"))
            ours = _ENCRYPTED_SUMMARY.fullmatch(encrypted)
            tokens = int(ours["tokens"]) if ours else self._assumed.summary_tokens
            text = self._filler(encrypted, tokens)
        return text

    def _summary_message(self, block: Record) -> Message:
        marker = {name: block[name] for name in MARKERS if block.get(name)}
        part = {"type": "text", "text": self.summary_text(block), **marker}
        return Message.of({"role": "user", "content": [part]})

    def _clear(
        self, request: Request, edit: ClearThinking | ClearToolUses, scale: float | None
    ) -> tuple[Request, Record | None]:
        """Returns the request after one clearing edit, and the API's report if it did anything."""
        history = request.messages

        def scale_at(length: int) -> float:
            # An earlier call keeps the scale that it had, or its clearing would be undone now.
            return self._scales.setdefault(history[length - 1].key, scale) if scale else 1

        if isinstance(edit, ClearThinking):
            counted = "cleared_thinking_turns"
            messages, count = clear_thinking(edit, history, str(request.params.get("model")))
        else:
            counted = "cleared_tool_uses"
            framing = self._counter.framing(request.tools)
            clearer = ToolUseClearer(edit, self._assumed, self._counter, framing, scale_at)
            messages, count = clearer.clear(history)
        if not count:
            return request, None
        edited = replace(request, messages=tuple(messages))
        tokens = max(0, self._counter.size(request) - self._counter.size(edited))
        return edited, {"type": edit.type, counted: count, "cleared_input_tokens": tokens}

    def _truncate(self, request: Request, scale: float) -> Request:
        """Returns the request without as few of its oldest messages as make its reply fit."""
        room = (self._window - (request.output_limit or 1)) / scale
        excess = self._counter.size(request) - room
        history = request.messages[request.system_length :]
        start = 0
        for position, message in enumerate(history):
            if message.role != "tool":  # A result must not outlive its call.
                start = position
                if excess <= 0:
                    break
            excess -= self._counter.message(message).size
        return _with_history(request, history[start:]) if start else request

    def _compaction_is_due(self, request: Request, edit: Edit, scale: float) -> bool:
        if isinstance(edit, CompactAtTrigger):
            threshold: float = edit.threshold
        elif isinstance(edit, CompactAtThreshold):
            threshold = edit.compact_threshold or self._assumed.compact_threshold * self._window
        else:
            return True
        return round(self._counter.size(request) * scale) > threshold

    def _compact(self, request: Request, edit: Edit, scale: float) -> EditedRequest:
        size = self._counter.size(request)
        history_size = size - self._counter.size(_with_history(request, ()))
        longest = max(1, round(history_size * scale * _LARGEST_SUMMARY_SHARE))
        tokens = min(self._assumed.summary_tokens, longest)
        seed = digest(json_bytes([size, request.messages[-1].key]))
        block: Record = {"type": "compaction"}
        if edit.api == "responses":
            encrypted = f"simulated-{edit.type}-{tokens}-{seed}"
            block |= {"id": f"cmp_{seed}", "encrypted_content": encrypted}
        else:
            block["content"] = self._filler(seed, tokens)
        if isinstance(edit, CompactOnDemand):
            block["signature"] = simulated_signature(block["content"])
        pauses = isinstance(edit, CompactAtTrigger) and edit.pause_after_compaction
        ends_call = pauses or isinstance(edit, CompactOnDemand | CompactNow)
        compaction = ServerCompaction(
            request, block, tokens, ends_call, self._assumed.summary_reads_cache
        )
        return EditedRequest(self.after_compaction(request, block), (), compaction)

    def _filler(self, seed: str, tokens: int) -> str:
        """Returns text that the provider counts as this many tokens."""
        return generate(seed, max(1, round(tokens / self._counter.model.scale)))


def _retained(block: Record, earlier: Sequence[Message]) -> Sequence[Message]:
    """Returns the messages before a compaction that the model still sees.

    A client that had OpenAI compact on demand may keep the user's messages, as Codex does.
    """
    ours = _ENCRYPTED_SUMMARY.fullmatch(str(block.get("encrypted_content")))
    on_demand = ours is not None and ours["edit"] == COMPACT_NOW
    return earlier if on_demand and all(m.role != "assistant" for m in earlier) else ()


def _with_history(request: Request, history: Sequence[Message]) -> Request:
    """Returns the request with these messages after its system prompt."""
    messages = (*request.messages[: request.system_length], *history)
    params = request.params
    lost_its_markers = _has_marker(request.messages) and not _has_marker(messages)
    if lost_its_markers and not any(map(params.get, MARKERS)):
        # The cache rule would otherwise mark the end, as it does for a request with no marker.
        params = {**params, "prompt_cache_options": {"mode": "explicit"}}
    return Request(messages, request.tools, params)


def _has_marker(messages: Sequence[Message]) -> bool:
    return any(message.has_marker for message in reversed(messages))
