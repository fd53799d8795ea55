"""Renders a context as OpenAI messages and tools, and measures the prompt that they make."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from outlast.bench.context.context import Context, Tool, VerbatimTool
from outlast.bench.context.items import CacheMarker, Item, Reminder, Reply, ToolCall, Verbatim
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message, Request, Tools, shared_length
from outlast.llm.providers.dialect import with_marker
from outlast.llm.simulator.attachments import message_as_text

Group = Sequence[Item]
"""Items that render together: as one user message, or one assistant message and its results."""


class Renderer:
    """Renders one conversation, working only on what changed since the last context.

    The salt is a line that opens the prompt, so that one trial cannot hit another's cache.
    """

    def __init__(self, salt: str = "") -> None:
        self._salt = f"{salt}\n" if salt else ""
        self._items: tuple[Item, ...] = ()
        self._messages: list[Message] = []
        self._group_starts: list[int] = []
        self._message_starts: list[int] = []
        """For each group, the index of its first message, as the list above has its first item."""
        # Each of these three holds the last input, and the result for it.
        self._last: tuple[Context | None, tuple[Message, ...]] = (None, ())
        self._cached_system: tuple[object, tuple[Message, ...]] = (None, ())
        self._tools: tuple[tuple[Tool, ...], Tools | None] = ((), None)

    def messages(self, context: Context) -> tuple[Message, ...]:
        """Return the system message, if there is one, and then the history's messages."""
        last, messages = self._last
        if last and context.items is last.items and context.sections is last.sections:
            return messages
        history = self._history(context)
        first = context.items[0] if context.items else None
        # A plain arm's own system message takes the salt, as some templates allow only one.
        arms_system = history[0] if history and history[0].role in SYSTEM_ROLES else None
        marked = isinstance(first, CacheMarker)
        key = (context.sections, arms_system, marked)
        if key != self._cached_system[0]:
            self._cached_system = (key, self._system_messages(context, arms_system, marked))
        _, system = self._cached_system
        replaced = history[:1] if arms_system and not context.sections else []
        # The system message joins the history for a moment, so that the whole is copied only once.
        history[: len(replaced)] = system
        messages = tuple(history)
        history[: len(system)] = replaced
        self._last = (context, messages)
        return messages

    def tools(self, context: Context) -> Tools | None:
        """Return the tool definitions as a request sends them, or None if there are none."""
        if context.tools != self._tools[0]:
            # Some providers put the tools before the system prompt, so the first takes the salt.
            salts = [self._salt] + [""] * len(context.tools)
            bodies = list(map(_tool_definition, context.tools, salts))
            self._tools = (context.tools, Tools.of(bodies) if bodies else None)
        return self._tools[1]

    def _system_messages(
        self, context: Context, arms_system: Message | None, marked: bool
    ) -> tuple[Message, ...]:
        if arms_system and not context.sections:
            return (_prefixed(arms_system, self._salt),)
        text = self._salt + context.system
        if not text:
            return ()
        message = Message.of({"role": "system", "content": text})
        return (with_marker(message) if marked else message,)

    def _history(self, context: Context) -> list[Message]:
        """Return the items' messages, rendering only from the first item that changed."""
        items = context.items
        if not items:
            # An arm may measure a context without items, which must not discard what is rendered.
            return []
        if items is not self._items:
            start = self._discard_after(shared_length(self._items, items), context)
            for members in groups(items[start:], context.inline):
                self._group_starts.append(start)
                self._message_starts.append(len(self._messages))
                self._messages += render_group(members, context.inline)
                start += len(members)
            self._items = items
        return self._messages

    def _discard_after(self, unchanged: int, context: Context) -> int:
        """Discard what follows this many unchanged items, and return the index to render from."""
        if not self._group_starts:
            return 0
        items = context.items
        if unchanged == len(self._items) < len(items):
            last_leader = items[self._group_starts[-1]]
            if not _joins(last_leader, items[unchanged], context.inline):
                return unchanged
        # The last unchanged item's group is discarded too, since new items may join it.
        group = max(0, bisect_left(self._group_starts, unchanged) - 1)
        start = self._group_starts[group]
        del self._messages[self._message_starts[group] :]
        del self._group_starts[group:], self._message_starts[group:]
        return start


def groups(items: Sequence[Item], inline: bool) -> Iterator[Group]:
    """Split the items into the groups that render together."""
    start = 0
    for index in range(1, len(items)):
        if not _joins(items[start], items[index], inline):
            yield items[start:index]
            start = index
    if items:
        yield items[start:]


def render_group(group: Group, inline: bool) -> tuple[Message, ...]:
    """Return a group's messages. They are remembered on its first item."""
    memo = group[0]._memo
    rest = group[1:]
    rendered: tuple[Group, tuple[Message, ...]] | None = memo.get("rendered")
    if rendered is None or rendered[0] != rest:
        members = [item for item in group if not isinstance(item, CacheMarker)]
        messages = _messages(members, inline) if members else []
        if messages and len(members) < len(group):
            messages[-1] = with_marker(messages[-1])
        rendered = memo["rendered"] = (rest, tuple(messages))
    return rendered[1]


def assistant_message(group: Group) -> Message:
    """Return the message in which the model writes a group's reply, tool calls, or both."""
    reply = group[0] if isinstance(group[0], Reply) else Reply("")
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in group
        if isinstance(call, ToolCall)
    ]
    body: dict[str, Any] = {"role": "assistant", "content": reply.text or (None if calls else "")}
    if reply.reasoning:
        body["reasoning_content"] = reply.reasoning
    return Message.of({**body, "tool_calls": calls} if calls else body)


def _joins(leader: Item, item: Item, inline: bool) -> bool:
    """Whether the item belongs to the group that `leader` starts."""
    if isinstance(item, ToolCall) and not inline:
        return isinstance(leader, Reply | ToolCall) and leader.batch == item.batch
    if isinstance(item, ToolCall) or (isinstance(item, Reminder) and not item.own_message):
        return _is_from_user(leader, inline)
    return isinstance(item, CacheMarker)


def _is_from_user(item: Item, inline: bool) -> bool:
    if isinstance(item, ToolCall):
        return inline
    return not isinstance(item, Reply | Verbatim | CacheMarker)


def _messages(group: Group, inline: bool) -> list[Message]:
    if isinstance(group[0], Verbatim):
        return [group[0].message]
    if _is_from_user(group[0], inline):
        texts = (
            f"[{item.label}]\n{item.text}" if isinstance(item, ToolCall) else item.text
            for item in group
        )
        return [Message.of({"role": "user", "content": "\n\n".join(texts)})]
    results = (
        Message.of({"role": "tool", "tool_call_id": call.id, "content": call.text})
        for call in group
        if isinstance(call, ToolCall)
    )
    return [assistant_message(group), *results]


def _tool_definition(tool: Tool, salt: str) -> dict[str, Any]:
    parameters = dict(tool.parameters) or {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": salt + tool.description, "parameters": parameters}
    if isinstance(tool, VerbatimTool):
        written: dict[str, Any] = json.loads(tool.json)
        if isinstance(written.get("function"), dict):  # A provider's own tool has no function.
            written["function"] |= function
        return written
    return {"type": "function", "function": function}


def _prefixed(message: Message, text: str) -> Message:
    """Return the message with `text` put before its content."""
    content = message.body.get("content") or ""
    if isinstance(content, str):
        return Message.of({**message.body, "content": text + content})
    first, *rest = content
    if isinstance(first, dict) and isinstance(first.get("text"), str):
        parts = [{**first, "text": text + first["text"]}, *rest]
    else:
        parts = [{"type": "text", "text": text}, *content]
    return Message.of({**message.body, "content": parts})


class Sizer:
    """Counts the tokens of the prompt that a context makes.

    Arms ask several times a call, about contexts that mostly start as the last one did, so only the
    messages that differ are counted again.
    """

    def __init__(self, renderer: Renderer, counter: TokenCounter, model: str = "") -> None:
        """`model` is the name of the model, on which the size of an image depends."""
        self._renderer, self._counter, self._model = renderer, counter, model
        self._last: tuple[Context | None, int] = (None, 0)
        self._messages: tuple[Message, ...] = ()
        self._totals = [0]
        """The size of the first n of those messages, for each n."""

    def __call__(self, context: Context) -> int:
        if context is self._last[0]:
            return self._last[1]
        messages, tools = self._renderer.messages(context), self._renderer.tools(context)
        if not context.items:
            return self._counter.size(Request(messages, tools))
        unchanged = shared_length(self._messages, messages)
        del self._totals[unchanged + 1 :]
        for message in messages[unchanged:]:
            as_text = message_as_text(message, self._model, self._counter.model.scale)
            self._totals.append(self._totals[-1] + self._counter.message(as_text).size)
        self._messages = messages
        self._last = (context, self._totals[-1] + self._counter.framing(tools))
        return self._last[1]
