"""Names the cause of a break between two requests, and quotes the text on both sides of it."""

import json
from dataclasses import dataclass
from typing import Any

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.messages import message_cause
from outlast.diagnosis.explain.causes.texts import changed_value
from outlast.io.read.fields import at
from outlast.llm.prompt.difference import Difference
from outlast.llm.prompt.difference_text import DifferenceText
from outlast.llm.prompt.messages import Request, compact_json

OUTPUT_SCHEMA = "output schema"
"""The name under which requests' schemas are compared, since each API has its own field."""


@dataclass(frozen=True)
class Change:
    """The cause of a break, with a short excerpt of the request before it and after it."""

    cause: Cause
    before: str
    after: str


def describe_change(before: Request, after: Request, difference: Difference) -> Change:
    """Return the change at the place that `first_difference` found."""
    if difference.section == "params":
        return params_change(before.cache_params, after.cache_params)
    index = difference.message
    if index is None:
        return _tools_change(_tools_of(before), _tools_of(after))
    new_message = after.messages[index] if index < len(after.messages) else None
    text = DifferenceText.of_messages(before.messages[index], new_message)
    return Change(message_cause(before.messages, after.messages, index), *text.excerpts())


def params_change(before: dict[str, Any], after: dict[str, Any]) -> Change:
    """Return the change in the first request parameter that differs."""
    name = next(name for name in before | after if before.get(name) != after.get(name))
    effort = "output_config.effort"
    if name == "model":
        cause = Cause.MODEL
    elif name == "tool_choice":
        cause = Cause.TOOL_CHOICE
    elif name == OUTPUT_SCHEMA or (name == "output_config" and _changes_format(before, after)):
        cause = Cause.SCHEMA
    elif name == "speed":
        cause = Cause.PARAMETERS
    elif "cache" in name.lower():
        cause = Cause.CACHE_KEY
    elif name == "output_config" and at(before, effort) == at(after, effort):
        cause = Cause.EDITED
    else:
        cause = Cause.EFFORT
    sides = (f"{name}: {compact_json(params.get(name))}" for params in (before, after))
    return Change(cause, *DifferenceText(*sides).excerpts())


def _changes_format(before: dict[str, Any], after: dict[str, Any]) -> bool:
    return bool(at(before, "output_config.format") != at(after, "output_config.format"))


def _tools_change(before: list[Any], after: list[Any]) -> Change:
    """Return the change in the tools' names, or else in the first definition that differs."""
    old_names = [_tool_name(tool) for tool in before]
    new_names = [_tool_name(tool) for tool in after]
    if old_names != new_names:
        text = DifferenceText(", ".join(old_names), ", ".join(new_names))
        return Change(_cause_of_other_names(old_names, new_names), *text.excerpts())
    definitions = map(DifferenceText, map(compact_json, before), map(compact_json, after))
    texts = zip(old_names, definitions, strict=True)
    name, text = next((name, text) for name, text in texts if text.before != text.after)
    old_excerpt, new_excerpt = text.excerpts()
    return Change(_cause_of_edited_tool(text), f"{name}: {old_excerpt}", f"{name}: {new_excerpt}")


def _cause_of_other_names(old: list[str], new: list[str]) -> Cause:
    if sorted(old) == sorted(new):
        return Cause.TOOLS_REORDERED
    if set(old) <= set(new) or set(new) <= set(old):
        return Cause.TOOLS_ADDED if len(new) > len(old) else Cause.TOOLS_REMOVED
    return Cause.TOOLS_EDITED


def _cause_of_edited_tool(definition: DifferenceText) -> Cause:
    if json.loads(definition.before) == json.loads(definition.after):
        return Cause.KEY_ORDER
    cause = changed_value(definition.before, definition.after)
    return cause if cause in (Cause.CLOCK, Cause.RANDOM_ID) else Cause.TOOLS_EDITED


def _tools_of(request: Request) -> list[Any]:
    """Return the request's tool definitions, without cache markers."""
    return request.tools.unmarked if request.tools else []


def _tool_name(tool: Any) -> str:
    for path in ("function.name", "custom.name", "name", "type"):
        if name := at(tool, path):
            return str(name)
    return "?"
