"""Adds Anthropic's content blocks and the Responses API's items to a transcript.

Several log formats store these as the API sent them, so their readers share this module.
A block is plain JSON, unless the reader has had it decoded as a `CommonBlock`, which is quicker.
"""

from typing import Any

from msgspec import Struct, to_builtins

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.llm.protocols.anthropic import read_block
from outlast.llm.protocols.parts import CallPart, Part, ReasoningPart, ResultPart
from outlast.llm.protocols.responses import read_item
from outlast.logs.sessions.fields import text
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall, Transcript


class TextBlock(Struct, tag="text", gc=False):
    text: str


class ThinkingBlock(Struct, tag="thinking", gc=False):
    thinking: str


class ToolUseBlock(Struct, tag="tool_use", gc=False):
    id: str
    name: str
    input: Record


class ToolResultBlock(Struct, tag="tool_result", gc=False):
    tool_use_id: str
    content: Any = None
    is_error: bool | None = None


CommonBlock = TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock


def add_reply_blocks(transcript: Transcript, reply: ModelCall, content: Any, log: Log) -> None:
    """Adds an assistant's content to `reply`: a string, or text, thinking and tool blocks."""
    for block in content if isinstance(content, list) else [content]:
        if type(block) is ToolUseBlock:
            transcript.call(reply, block.id, block.name, block.input)
        elif type(block) is TextBlock:
            reply.write(block.text)
        elif type(block) is ThinkingBlock:
            reply.think(block.thinking)
        else:
            _add_plain_block(transcript, reply, _as_plain(block), log)


def _add_plain_block(transcript: Transcript, reply: ModelCall, entry: Any, log: Log) -> None:
    block = as_dict(entry)
    if _add_part(transcript, reply, read_block(block) or _framework_block(block)):
        return
    kind = as_str(block.get("type"))
    is_text = not block or kind == "text" or "text" in block
    # The server ran its own tools, so their calls and results count as part of the reply.
    if is_text or kind == "server_tool_use" or kind.endswith("_tool_result"):
        reply.write(text(entry))
    elif kind == "compaction":
        transcript.events.insert(-1, LoggedCompaction(text(block.get("content")), automatic=True))
        reply.follows_compaction = True
    else:
        log.unknown[f"{kind} block"] += 1


def answer_blocks(transcript: Transcript, content: Any) -> str:
    """Gives a user message's tool results to their calls, and returns its remaining text."""
    rest = []
    for block in content if isinstance(content, list) else [content]:
        if type(block) is ToolResultBlock:
            transcript.answer(block.tool_use_id, text(block.content), bool(block.is_error))
        elif isinstance(part := read_block(block), ResultPart):
            transcript.answer(as_str(part.id), text(part.content), part.failed)
        else:
            rest.append(_as_plain(block))
    return text(rest) if rest else ""


def _as_plain(block: Any) -> Any:
    return to_builtins(block) if isinstance(block, Struct) else block


def add_model_item(transcript: Transcript, reply: ModelCall, item: Record) -> None:
    """Adds one output item of the Responses API to `reply`."""
    if not _add_part(transcript, reply, read_item(item)):
        reply.write(text(item.get("content")))


def _framework_block(block: Record) -> Part | None:
    """Reads a tool call or reasoning block in an agent framework's own form, such as Pi's."""
    if block.get("type") == "toolCall":
        return CallPart(block.get("id"), block.get("name"), block.get("arguments"))
    return ReasoningPart(block.get("text"), None) if block.get("type") == "reasoning" else None


def _add_part(transcript: Transcript, reply: ModelCall, part: Part | None) -> bool:
    """Adds a tool call or reasoning to `reply`, and returns whether `part` was either."""
    if type(part) is CallPart:
        transcript.call(reply, as_str(part.id), as_str(part.name), part.arguments)
    elif type(part) is ReasoningPart:
        reply.think(text(part.content))
    else:
        return False
    return True


def tool_definitions(listed: Any) -> list[Record]:
    """Converts an API's list of tools to a scenario's form: name, description and parameters."""
    tools: dict[str, Record] = {}
    for entry in objects(listed):
        tool = as_dict(entry, "function") or entry
        if tool.get("type") == "namespace":
            tools |= {inner["name"]: inner for inner in tool_definitions(tool.get("tools"))}
        elif tool.get("defer_loading"):
            continue  # A deferred tool stays out of the prompt until a search finds it.
        elif name := as_str(tool.get("name")):
            parameters = as_dict(tool, "parameters") or as_dict(tool, "input_schema")
            fields = {"description": text(tool.get("description")), "parameters": parameters}
            tools[name] = {"name": name, **{key: value for key, value in fields.items() if value}}
    return list(tools.values())
