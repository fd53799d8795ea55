"""Adding the blocks and items of the wire APIs, which several formats hold, to a transcript."""

from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.llm.protocols.anthropic import read_block
from outlast.llm.protocols.parts import CallPart, Part, ReasoningPart, ResultPart
from outlast.llm.protocols.responses import read_item
from outlast.logs.sessions.fields import text
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall, Transcript

_WRITTEN = (CallPart, ReasoningPart)


def add_reply_blocks(transcript: Transcript, reply: ModelCall, content: Any, log: Log) -> None:
    """Add an assistant's content: a string, or blocks of text, thinking and tool calls."""
    for entry in content if isinstance(content, list) else [content]:
        block = entry if type(entry) is dict else {}
        if isinstance(part := read_block(block) or _framework_block(block), _WRITTEN):
            _add_part(transcript, reply, part)
        elif (
            (kind := as_str(block.get("type"))) == "text"
            or not block
            or "text" in block
            or kind == "server_tool_use"
            or kind.endswith("_tool_result")
        ):
            reply.write(text(entry))
        elif kind == "compaction":
            transcript.events.insert(
                -1, LoggedCompaction(text(block.get("content")), automatic=True)
            )
            reply.follows_compaction = True
        else:
            log.unknown[f"{kind} block"] += 1


def answer_blocks(transcript: Transcript, content: Any) -> str:
    """Hand a user message's tool results to their calls, and return the rest of it."""
    rest = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(part := read_block(block), ResultPart):
            transcript.answer(as_str(part.id), text(part.content), part.failed)
        else:
            rest.append(block)
    return text(rest) if rest else ""


def add_model_item(transcript: Transcript, reply: ModelCall, item: Record) -> None:
    if isinstance(part := read_item(item), _WRITTEN):
        _add_part(transcript, reply, part)
    else:
        reply.write(text(item.get("content")))


def _framework_block(block: Record) -> Part | None:
    if block.get("type") == "toolCall":
        return CallPart(block.get("id"), block.get("name"), block.get("arguments"))
    return ReasoningPart(block.get("text"), None) if block.get("type") == "reasoning" else None


def _add_part(transcript: Transcript, reply: ModelCall, part: CallPart | ReasoningPart) -> None:
    if isinstance(part, CallPart):
        transcript.call(reply, as_str(part.id), as_str(part.name), part.arguments)
    else:
        reply.think(text(part.content))


def tool_definitions(listed: Any) -> list[Record]:
    """Tools in a scenario's form."""
    tools: dict[str, Record] = {}
    for entry in objects(listed):
        tool = as_dict(entry, "function") or entry
        if tool.get("type") == "namespace":
            tools |= {inner["name"]: inner for inner in tool_definitions(tool.get("tools"))}
        elif tool.get("defer_loading"):
            continue  # it stays out of the prompt until a search finds it
        elif name := as_str(tool.get("name")):
            parameters = as_dict(tool, "parameters") or as_dict(tool, "input_schema")
            fields = {"description": text(tool.get("description")), "parameters": parameters}
            tools[name] = {"name": name, **{key: value for key, value in fields.items() if value}}
    return list(tools.values())
