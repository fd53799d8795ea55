"""Clears old tool uses and old thinking from a history, as Anthropic's server does.

Both keep every message in its place, and replace only what it holds.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from outlast.io.read.fields import Record, objects
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import MARKERS, REASONING_FIELDS, Message
from outlast.llm.providers.assumptions import EditAssumptions
from outlast.llm.providers.claude import drops_thinking
from outlast.llm.providers.edit_settings import ClearThinking, ClearToolUses

_THINKING_FIELDS = (*REASONING_FIELDS, "reasoning_details")


class _ToolUse(NamedTuple):
    """A tool call, with the positions of the message that makes it and of its result."""

    id: str
    name: str
    call_at: int
    result_at: int


class ToolUseClearer:
    """Applies one `clear_tool_uses` edit to one history.

    The server keeps no state, since the client sends everything each time. So for `batched`
    clearing, the history is played through from its start, and the edit is tested wherever a call
    must have been made: before each assistant message, and at the end.

    `framing` is the prompt's tokens outside the messages. `scale_at` gives the provider's tokens
    for each of ours, in the call that ended with this many messages.
    """

    def __init__(
        self,
        edit: ClearToolUses,
        assumed: EditAssumptions,
        counter: TokenCounter,
        framing: int,
        scale_at: Callable[[int], float],
    ) -> None:
        self._edit, self._assumed, self._counter = edit, assumed, counter
        self._scale_at = scale_at
        self._size = framing
        self._messages: list[Message] = []
        self._uses = 0
        self._clearable: list[_ToolUse] = []
        """The uses so far that are neither excluded nor cleared, oldest first."""
        self._cleared = 0

    def clear(self, history: Sequence[Message]) -> tuple[list[Message], int]:
        """Returns the history as the model sees it, and how many tool uses were cleared."""
        is_batched = self._assumed.clearing == "batched"
        open_calls: dict[str, tuple[str, int]] = {}
        for position, message in enumerate(history):
            if is_batched and position and message.role == "assistant":
                self._clear_if_due()
            self._messages.append(message)
            self._size += self._counter.message(message).size
            for call_id, name, _ in message.calls:
                open_calls[call_id] = (name, position)
            if (call_id := str(message.body.get("tool_call_id"))) in open_calls:
                self._add_use(_ToolUse(call_id, *open_calls.pop(call_id), position))
        self._clear_if_due()
        return self._messages, self._cleared

    def _add_use(self, use: _ToolUse) -> None:
        self._uses += 1
        if use.name not in (self._edit.exclude_tools or ()):
            self._clearable.append(use)

    def _clear_if_due(self) -> None:
        edit, scale = self._edit, self._scale_at(len(self._messages))
        counts_uses = edit.trigger.type == "tool_uses"
        reached = self._uses - self._cleared if counts_uses else round(self._size * scale)
        if reached <= edit.trigger.value:
            return
        old = self._clearable[: max(0, len(self._clearable) - edit.keep.value)]
        if edit.clear_at_least and sum(map(self._tokens_of, old)) < edit.clear_at_least.value:
            return
        placeholder = self._assumed.placeholder
        for use in old:
            self._replace(use.result_at, _with_result(self._messages[use.result_at], placeholder))
            if self._clears_input(use):
                self._replace(use.call_at, _without_input(self._messages[use.call_at], use.id))
        del self._clearable[: len(old)]
        self._cleared += len(old)

    def _clears_input(self, use: _ToolUse) -> bool:
        inputs = self._edit.clear_tool_inputs
        return use.name in inputs if isinstance(inputs, tuple) else bool(inputs)

    def _tokens_of(self, use: _ToolUse) -> int:
        """Returns the tokens that clearing this use would take out."""
        result = self._messages[use.result_at]
        key = ("text tokens", self._counter)
        if key not in result.memo:
            result.memo[key] = self._counter.text(result.text)
        calls = self._messages[use.call_at].calls if self._clears_input(use) else ()
        inputs = [arguments for call_id, _, arguments in calls if call_id == use.id]
        return int(result.memo[key]) + sum(map(self._counter.text, inputs))

    def _replace(self, position: int, message: Message) -> None:
        count = self._counter.message
        self._size += count(message).size - count(self._messages[position]).size
        self._messages[position] = message


def clear_thinking(
    edit: ClearThinking, history: Sequence[Message], model: str
) -> tuple[list[Message], int]:
    """Returns the history without its older thinking, and how many turns lost theirs."""
    messages = list(history)
    keep = _turns_to_keep(edit, model)
    old_turns = [] if keep is None else [*_thinking_turns(history)][:-keep]
    for turn in old_turns:
        for position in turn:
            messages[position] = _without_thinking(messages[position])
    return messages, len(old_turns)


def _turns_to_keep(edit: ClearThinking, model: str) -> int | None:
    """Returns how many turns keep their thinking, or None if all do."""
    if edit.keep is None:
        return 1 if drops_thinking(model) else None
    return None if edit.keep == "all" or edit.keep.type == "all" else edit.keep.value


def _thinking_turns(history: Sequence[Message]) -> Iterator[list[int]]:
    """Yields the positions of the thinking in each turn that has any. A tool loop is one turn."""
    turn: list[int] = []
    previous_role = ""
    for position, message in enumerate(history):
        # Text that comes with tool results is part of the same user message, and opens no turn.
        if turn and message.role == "user" and previous_role != "tool":
            yield turn
            turn = []
        if any(map(message.body.get, _THINKING_FIELDS)):
            turn.append(position)
        previous_role = message.role
    if turn:
        yield turn


def _with_result(result: Message, text: str) -> Message:
    """Returns a tool result with this text in place of its own. A cache marker stays."""

    def body() -> Record:
        parts = objects(result.body.get("content"))
        marker = {name: part[name] for part in parts for name in MARKERS if part.get(name)}
        content = [{"type": "text", "text": text, **marker}] if marker else text
        return {**result.body, "content": content}

    return _derived(result, ("result", text), body)


def _without_input(message: Message, call_id: str) -> Message:
    def emptied(call: Record) -> Record:
        if str(call.get("id", "")) != call_id:
            return call
        kind = "function" if call.get("function") else "custom"
        return {**call, kind: {**call.get(kind, {}), "arguments": "{}"}}

    def body() -> Record:
        return {**message.body, "tool_calls": [*map(emptied, message.body["tool_calls"])]}

    return _derived(message, ("without input", call_id), body)


def _without_thinking(message: Message) -> Message:
    def body() -> Record:
        return {name: v for name, v in message.body.items() if name not in _THINKING_FIELDS}

    return _derived(message, "without thinking", body)


def _derived(message: Message, change: object, body: Callable[[], Record]) -> Message:
    """Returns a changed message, which is made only once, as every later call needs it again."""
    if change not in message.memo:
        message.memo[change] = Message.of(body())
    changed: Message = message.memo[change]
    return changed
