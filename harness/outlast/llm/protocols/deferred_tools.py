"""Shows the model as much of a tool with `defer_loading` as its provider would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from outlast.io.read.fields import Record, at, objects
from outlast.llm.prompt.messages import MARKERS, Message, Request, compact_json
from outlast.llm.protocols.parts import markers, only, without
from outlast.llm.providers.edit_settings import InvalidEdit

_HOLDERS_OF_REFERENCES = ("tool_reference", "tool_search_tool_result")


def with_found_tools(request: Request, tools: Sequence[Record]) -> Request:
    """Returns a request to Anthropic with each `tool_reference` replaced by the tool's definition.

    `tools` are all that were sent. Raises `InvalidEdit` for what Anthropic would refuse.
    """
    deferred = [tool for tool in tools if tool.get("defer_loading")]
    if deferred and len(deferred) == len(tools):
        raise InvalidEdit("tools: All tools have defer_loading set. At least one must not.")
    for tool in deferred:
        if tool.get("cache_control"):
            raise InvalidEdit(f"tools: {tool.get('name')!r} has defer_loading and cache_control.")
    by_name = {str(tool.get("name")): tool for tool in tools}
    return replace(request, messages=tuple(_expanded(m, by_name) for m in request.messages))


def _expanded(message: Message, tools: Mapping[str, Record]) -> Message:
    content = message.body.get("content")
    if not any(part.get("type") in _HOLDERS_OF_REFERENCES for part in objects(content)):
        return message
    parts = [_expanded_part(part, tools) for part in message.body["content"]]
    return Message.of({**message.body, "content": parts})


def _expanded_part(part: Any, tools: Mapping[str, Record]) -> Any:
    if at(part, "type") not in _HOLDERS_OF_REFERENCES:
        return part
    references = [part] if "tool_name" in part else objects(at(part, "content.tool_references"))
    definitions = []
    for name in (str(reference.get("tool_name")) for reference in references):
        if name not in tools:
            raise InvalidEdit(f"Tool reference {name!r} not found in available tools.")
        definitions.append(without(tools[name], "defer_loading", *MARKERS))
    return {"type": "text", "text": compact_json(definitions), **markers(part)}


def before_search(tool: Record) -> Record:
    """Returns what OpenAI's model sees of a tool until a search finds it.

    That is the name and the description of a deferred function, and nothing of one in a namespace.
    """
    if tool.get("type") == "namespace":
        loaded = [inner for inner in objects(tool.get("tools")) if not inner.get("defer_loading")]
        return {**tool, "tools": loaded}
    if not tool.get("defer_loading"):
        return tool
    return only(tool, "type", "name", "description")
