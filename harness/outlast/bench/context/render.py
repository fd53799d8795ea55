"""From a context to OpenAI messages, and to the size of the prompt that they make."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

from outlast.bench.context.context import Context, Tool
from outlast.bench.context.items import CacheMarker, Item, Reminder, Reply, ToolCall, Verbatim
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message, Request, Tools, shared_length
from outlast.llm.providers.dialect import with_marker

Group = Sequence[Item]
"""Items that render together: as one user message, or one assistant message and its results."""


class Renderer:
    """Renders one conversation. It works only on what changed since the last time."""

    def __init__(self, salt: str = "") -> None:
        self._salt = f"{salt}\n" if salt else ""
        self._items: tuple[Item, ...] = ()
        self._messages: list[Message] = []
        self._group_starts: list[int] = []
        self._message_starts: list[int] = []
        self._last: tuple[Context | None, tuple[Message, ...]] = (None, ())
        self._opening: tuple[object, tuple[Message, ...]] = (None, ())
        self._tools: tuple[tuple[Tool, ...], Tools | None] = ((), None)

    def messages(self, context: Context) -> tuple[Message, ...]:
        last, messages = self._last
        if last and context.items is last.items and context.sections is last.sections:
            return messages
        history = self._history(context)
        first = context.items[0] if context.items else None
        # A plain arm's own system message takes the salt, as some templates allow only one.
        own = history[0] if history and history[0].role in SYSTEM_ROLES else None
        key = (context.sections, own, isinstance(first, CacheMarker))
        if key != self._opening[0]:
            self._opening = (key, self._system(context, own, marked=key[2]))
        # The opening stands in the history for a moment, so that the whole is copied only once.
        opening, replaced = self._opening[1], history[: bool(own and not context.sections)]
        history[: len(replaced)] = opening
        messages = tuple(history)
        history[: len(opening)] = replaced
        self._last = (context, messages)
        return messages

    def tools(self, context: Context) -> Tools | None:
        if context.tools != self._tools[0]:
            salts = [self._salt] + [""] * len(context.tools)
            bodies = list(map(_definition, context.tools, salts))
            self._tools = (context.tools, Tools.of(bodies) if bodies else None)
        return self._tools[1]

    def _system(self, context: Context, own: Message | None, marked: bool) -> tuple[Message, ...]:
        if own and not context.sections:
            return (_prefixed(own, self._salt),)
        if not (text := self._salt + context.system):
            return ()
        message = Message.of({"role": "system", "content": text})
        return (with_marker(message) if marked else message,)

    def _history(self, context: Context) -> list[Message]:
        items = context.items
        if not items:
            return []  # an arm asking for the size of the rest must not cost us our place
        if items is not self._items:
            # The last unchanged item's group is done again, since new items may join it.
            group = bisect_left(self._group_starts, shared_length(self._items, items)) - 1
            at = self._group_starts[group] if group >= 0 else 0
            del self._messages[self._message_starts[group] if group >= 0 else 0 :]
            del self._group_starts[max(group, 0) :], self._message_starts[max(group, 0) :]
            for members in groups(items[at:], context.inline):
                self._group_starts.append(at)
                self._message_starts.append(len(self._messages))
                self._messages += render_group(members, context.inline)
                at += len(members)
            self._items = items
        return self._messages


def groups(items: Sequence[Item], inline: bool) -> Iterator[Group]:
    start = 0
    for index in range(1, len(items)):
        if not _joins(items[start], items[index], inline):
            yield items[start:index]
            start = index
    if items:
        yield items[start:]


def render_group(group: Group, inline: bool) -> tuple[Message, ...]:
    memo, rest = group[0]._memo, group[1:]
    rendered: tuple[Group, tuple[Message, ...]] | None = memo.get("rendered")
    if rendered is None or rendered[0] != rest:
        members = [item for item in group if not isinstance(item, CacheMarker)]
        messages = _messages(members, inline) if members else []
        if messages and len(members) < len(group):
            messages[-1] = with_marker(messages[-1])
        rendered = memo["rendered"] = (rest, tuple(messages))
    return rendered[1]


def assistant_message(group: Group) -> Message:
    """What the model says to produce a reply, tool calls, or both."""
    said = group[0] if isinstance(group[0], Reply) else Reply("")
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in group
        if isinstance(c, ToolCall)
    ]
    body: dict[str, Any] = {"role": "assistant", "content": said.text or (None if calls else "")}
    if said.reasoning:
        body["reasoning_content"] = said.reasoning
    return Message.of({**body, "tool_calls": calls} if calls else body)


def _joins(leader: Item, item: Item, inline: bool) -> bool:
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
        texts = (f"[{i.label}]\n{i.text}" if isinstance(i, ToolCall) else i.text for i in group)
        return [Message.of({"role": "user", "content": "\n\n".join(texts)})]
    results = (
        Message.of({"role": "tool", "tool_call_id": call.id, "content": call.text})
        for call in group
        if isinstance(call, ToolCall)
    )
    return [assistant_message(group), *results]


def _definition(tool: Tool, salt: str) -> dict[str, Any]:
    parameters = dict(tool.parameters) or {"type": "object", "properties": {}}
    function = {"name": tool.name, "description": salt + tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _prefixed(message: Message, text: str) -> Message:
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
    """Asked several times a call, about contexts that mostly share their start with the last."""

    def __init__(self, renderer: Renderer, counter: TokenCounter) -> None:
        self._renderer, self._counter = renderer, counter
        self._last: tuple[Context | None, int] = (None, 0)
        self._messages: tuple[Message, ...] = ()
        self._totals = [0]

    def __call__(self, context: Context) -> int:
        if context is self._last[0]:
            return self._last[1]
        messages, tools = self._renderer.messages(context), self._renderer.tools(context)
        if not context.items:
            return self._counter.size(Request(messages, tools))
        same = shared_length(self._messages, messages)
        del self._totals[same + 1 :]
        for message in messages[same:]:
            self._totals.append(self._totals[-1] + self._counter.message(message).size)
        self._messages = messages
        self._last = (context, self._totals[-1] + self._counter.framing(tools))
        return self._last[1]
