"""Runs `def arm(messages)`, code that knows nothing of Outlast, as an arm."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from outlast.context.arm import Env
from outlast.context.context import Context
from outlast.context.items import Item, Verbatim
from outlast.context.render import Group, groups, render_group
from outlast.wire.messages import Message
from outlast.wire.validity import shape_fault


class InvalidResult(Exception):
    """An arm returned something that cannot be sent. The message follows the arm's name."""


class PlainArm:
    def __init__(self, function: Callable[[list[dict[str, Any]]], Any]) -> None:
        self._function = function
        self._written: dict[Message, list[Verbatim]] = {}

    def __call__(self, context: Context, env: Env) -> Context:
        system = [Message.of({"role": "system", "content": context.system})] * bool(context.system)
        given = [
            (g, render_group(g, context.inline)) for g in groups(context.items, context.inline)
        ]
        history = [*system, *(message for _, messages in given for message in messages)]
        returned = _checked(self._function([json.loads(message.json) for message in history]))
        if system and returned[:1] == system:
            del returned[0]
        else:
            context = context.with_system("")
        return context.with_items(self._as_items(returned, given))

    def _as_items(
        self, messages: list[Message], given: list[tuple[Group, tuple[Message, ...]]]
    ) -> list[Item]:
        """Messages that came back unchanged become their items again, the newest first."""
        by_last = defaultdict(list)
        for group, rendered in given:
            if rendered:
                by_last[rendered[-1]].append((group, rendered))
        earlier, self._written = self._written, {}
        backwards: list[Item] = []
        end = len(messages)
        while end:
            last = messages[end - 1]
            group, rendered = by_last[last].pop() if by_last[last] else ((), ())
            if rendered and tuple(messages[max(0, end - len(rendered)) : end]) == rendered:
                backwards += reversed(group)
                end -= len(rendered)
            else:
                # Reusing the item tells the audit that it has seen this text before.
                item = (
                    earlier[last].pop() if earlier.get(last) else Verbatim(last.text, message=last)
                )
                self._written.setdefault(last, []).append(item)
                backwards.append(item)
                end -= 1
        return backwards[::-1]


def _checked(returned: Any) -> list[Message]:
    if not isinstance(returned, list | tuple):
        raise InvalidResult(f"returned {type(returned).__name__}, not a list of messages")
    for index, message in enumerate(returned):
        if fault := shape_fault(message):
            raise InvalidResult(f"returned an invalid request: message {index} {fault}")
    # An interned body must not change, and the arm may still hold these.
    return [Message.of(json.loads(json.dumps(message))) for message in returned]
