"""What changed at a break: its cause, and the text on both sides of it."""

import json
from dataclasses import dataclass
from typing import Any

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.messages import message_cause
from outlast.diagnosis.explain.causes.texts import changed_value
from outlast.io.read.fields import at
from outlast.llm.prompt.difference import NOTHING, Difference, excerpts
from outlast.llm.prompt.messages import Message, Request, compact_json


@dataclass(frozen=True)
class Change:
    cause: Cause
    before: str
    after: str


def describe_change(before: Request, after: Request, difference: Difference) -> Change:
    if difference.section == "params":
        return of_params(before.cache_params, after.cache_params)
    if difference.message is None:
        return _of_tools(*(r.tools.unmarked if r.tools else [] for r in (before, after)))
    index = difference.message
    cause = message_cause(before.messages, after.messages, index)
    if index == len(after.messages):
        return Change(cause, excerpts(_spelt(before.messages[index]), "")[0], NOTHING)
    return Change(cause, *excerpts(*_differing(before.messages[index], after.messages[index])))


def of_params(before: dict[str, Any], after: dict[str, Any]) -> Change:
    name = next(name for name in before | after if before.get(name) != after.get(name))
    if name == "model":
        cause = Cause.MODEL
    elif name in ("tool_choice", "speed"):
        cause = Cause.TOOL_CHOICE if name == "tool_choice" else Cause.PARAMETERS
    elif "cache" in name.lower():
        cause = Cause.CACHE_KEY
    elif name == "output_config" and at(before, f"{name}.effort") == at(after, f"{name}.effort"):
        cause = Cause.EDITED
    else:
        cause = Cause.EFFORT
    shown = (f"{name}: {compact_json(params.get(name))}" for params in (before, after))
    return Change(cause, *excerpts(*shown))


def _of_tools(before: list[Any], after: list[Any]) -> Change:
    old, new = ([_tool_name(tool) for tool in tools] for tools in (before, after))
    if old != new:
        if sorted(old) == sorted(new):
            cause = Cause.TOOLS_REORDERED
        elif set(old) <= set(new) or set(new) <= set(old):
            cause = Cause.TOOLS_ADDED if len(new) > len(old) else Cause.TOOLS_REMOVED
        else:
            cause = Cause.TOOLS_EDITED
        return Change(cause, *excerpts(", ".join(old), ", ".join(new)))
    texts = zip(old, map(compact_json, before), map(compact_json, after), strict=True)
    name, was, now = next(entry for entry in texts if entry[1] != entry[2])
    value = changed_value(was, now)
    if json.loads(was) == json.loads(now):
        cause = Cause.KEY_ORDER
    else:
        cause = value if value in (Cause.CLOCK, Cause.RANDOM_ID) else Cause.TOOLS_EDITED
    return Change(cause, *(f"{name}: {text}" for text in excerpts(was, now)))


def _tool_name(tool: Any) -> str:
    names = (at(tool, path) for path in ("function.name", "custom.name", "name", "type"))
    return str(next(filter(None, names), "?"))


def _differing(old: Message, new: Message) -> tuple[str, str]:
    """The first field in which two messages differ."""
    if old.role != new.role:
        return f"{old.role}: {_spelt(old)}", f"{new.role}: {_spelt(new)}"
    if old.text != new.text and not (old.calls or new.calls or old.reasoning != new.reasoning):
        return old.text, new.text
    if _spelt(old) != _spelt(new):
        return _spelt(old), _spelt(new)
    return compact_json(old.body), compact_json(new.body)


def _spelt(message: Message) -> str:
    thought = [f"(reasoning) {message.reasoning}"] if message.reasoning else []
    calls = [f"{name}({arguments}) id {id_}" for id_, name, arguments in message.calls]
    return " ".join(filter(None, [*thought, message.text, *calls])) or compact_json(message.body)
