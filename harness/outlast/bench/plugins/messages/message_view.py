"""Converts a context to OpenAI messages, and the messages that an arm returns back to a context."""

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
    """Return the messages as new dicts, which an arm is free to change."""
    return [json.loads(message.json) for message in messages]


def interned(returned: Any) -> list[Message]:
    """Convert an arm's result to `Message` objects, or raise `InvalidResult` if it is malformed."""
    if not isinstance(returned, list | tuple):
        raise InvalidResult(f"returned {type(returned).__name__}, not a list of messages")
    for index, message in enumerate(returned):
        if fault := shape_fault(message):
            raise InvalidResult(f"returned an invalid request: message {index} {fault}")
    # An interned body must not change, and the arm may still hold these.
    return [Message.of(json.loads(json.dumps(message))) for message in returned]


class MessageView:
    """A context rendered as messages for one call, which remembers the items behind each."""

    def __init__(self, context: Context, env: Env) -> None:
        self.context = context
        self._now = (env.turn, env.step)
        self._groups = [
            (group, render_group(group, context.inline))
            for group in groups(context.items, context.inline)
        ]
        system = context.system
        self.system = [Message.of({"role": "system", "content": system})] if system else []
        self.history = [message for _, messages in self._groups for message in messages]

    @property
    def messages(self) -> list[Message]:
        return [*self.system, *self.history]

    def rewritten(self, messages: Sequence[Message], earlier: Context | None = None) -> Context:
        """Return the context that sends `messages`. `earlier` is the last call's result."""
        context = self.context
        if self.system and list(messages[:1]) == self.system:
            messages = messages[1:]
        else:
            context = context.with_system("")
        return context.with_items(
            reversed([*self._items_newest_first(messages, earlier or Context())])
        )

    def _items_newest_first(self, messages: Sequence[Message], earlier: Context) -> Iterator[Item]:
        """Yield items for `messages`. An unchanged message gets its original items back."""
        groups_ending_in, earlier_items = defaultdict(list), defaultdict(list)
        for group, rendered in self._groups:
            if rendered:
                groups_ending_in[rendered[-1]].append((group, rendered))
        # Reusing an item tells the audit that it has seen this text before.
        for item in earlier.of(Verbatim):
            earlier_items[item.message].append(item)
        step_of_call = {
            call_id: (item.turn, item.step)
            for item in self.context.items
            for call_id in _call_ids(item)
        }
        end = len(messages)
        turn, step = self._now
        while end:
            last = messages[end - 1]
            group, rendered = groups_ending_in[last].pop() if groups_ending_in[last] else ((), ())
            if not rendered or tuple(messages[max(0, end - len(rendered)) : end]) != rendered:
                # A scripted compaction keeps items by their step, and a call with its results.
                turn, step = step_of_call.get(next(_ids_in(last), ""), (turn, step))
                rendered = (last,)
                if earlier_items[last]:
                    group = [earlier_items[last].pop()]
                else:
                    group = [Verbatim(last.text, message=last, turn=turn, step=step)]
            yield from reversed(group)
            end -= len(rendered)
            turn, step = group[0].turn, group[0].step


def _call_ids(item: Item) -> Iterator[str]:
    if isinstance(item, ToolCall):
        yield item.id
    elif isinstance(item, Verbatim):
        yield from _ids_in(item.message)


def _ids_in(message: Message) -> Iterator[str]:
    yield from (call_id for call_id, _, _ in message.calls)
    if message.role == "tool":
        yield str(message.body.get("tool_call_id"))
