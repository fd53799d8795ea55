"""A context as OpenAI messages, and what an arm makes of those as a context again."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, ToolCall, Verbatim
from outlast.bench.context.render import groups, render_group
from outlast.llm.prompt.messages import Message
from outlast.llm.prompt.validity import shape_fault

Messages = list[dict[str, Any]]


class InvalidResult(Exception):
    """An arm returned something that cannot be sent. The message follows the arm's name."""


def copies(messages: Sequence[Message]) -> Messages:
    """Bodies that an arm is free to change."""
    return [json.loads(message.json) for message in messages]


def interned(returned: Any) -> list[Message]:
    if not isinstance(returned, list | tuple):
        raise InvalidResult(f"returned {type(returned).__name__}, not a list of messages")
    for index, message in enumerate(returned):
        if fault := shape_fault(message):
            raise InvalidResult(f"returned an invalid request: message {index} {fault}")
    # An interned body must not change, and the arm may still hold these.
    return [Message.of(json.loads(json.dumps(message))) for message in returned]


class MessageView:
    """Of one context, at one call."""

    def __init__(self, context: Context, env: Env) -> None:
        self.context, self._now = context, (env.turn, env.step)
        self._groups = [
            (g, render_group(g, context.inline)) for g in groups(context.items, context.inline)
        ]
        self.system = [system_message(context.system)] * bool(context.system)
        self.history = [message for _, messages in self._groups for message in messages]

    @property
    def messages(self) -> list[Message]:
        return [*self.system, *self.history]

    def rewritten(self, messages: Sequence[Message], earlier: Context | None = None) -> Context:
        """The context that sends `messages`. `earlier` is what this gave at the last call."""
        context, opening = self.context, list(messages[:1])
        if self.system and opening == self.system:
            messages = messages[1:]
        else:
            context = context.with_system("")
        return context.with_items(reversed([*self._backwards(messages, earlier or Context())]))

    def _backwards(self, messages: Sequence[Message], earlier: Context) -> Iterator[Item]:
        """Messages that came back unchanged become their items again, the newest first."""
        by_last, written = defaultdict(list), defaultdict(list)
        for group, rendered in self._groups:
            if rendered:
                by_last[rendered[-1]].append((group, rendered))
        # Reusing an item tells the audit that it has seen this text before.
        for item in earlier.of(Verbatim):
            written[item.message].append(item)
        dates = {id: (i.turn, i.step) for i in self.context.items for id in _call_ids(i)}
        end, (turn, step) = len(messages), self._now
        while end:
            last = messages[end - 1]
            group, rendered = by_last[last].pop() if by_last[last] else ((), ())
            if not rendered or tuple(messages[max(0, end - len(rendered)) : end]) != rendered:
                # A scripted compaction keeps items by their step, and a call with its results.
                turn, step = dates.get(next(_ids_in(last), ""), (turn, step))
                fresh = Verbatim(last.text, message=last, turn=turn, step=step)
                group, rendered = [written[last].pop() if written[last] else fresh], (last,)
            yield from reversed(group)
            end, turn, step = end - len(rendered), group[0].turn, group[0].step


def system_message(text: str) -> Message:
    return Message.of({"role": "system", "content": text})


def _call_ids(item: Item) -> Iterator[str]:
    if isinstance(item, ToolCall):
        yield item.id
    elif isinstance(item, Verbatim):
        yield from _ids_in(item.message)


def _ids_in(message: Message) -> Iterator[str]:
    yield from (id for id, _, _ in message.calls)
    if message.role == "tool":
        yield str(message.body.get("tool_call_id"))
