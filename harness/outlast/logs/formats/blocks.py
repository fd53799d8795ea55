"""The pieces of Anthropic's and OpenAI's APIs that turn up in several formats."""

from typing import Any

from outlast.inputs.fields import Record, objects, record, word
from outlast.logs.fields import text
from outlast.logs.transcript import Log, ModelCall, Transcript


def add_reply_blocks(transcript: Transcript, reply: ModelCall, content: Any, log: Log) -> None:
    """Add an assistant's content: a string, or blocks of text, thinking and tool calls."""
    for part in content if isinstance(content, list) else [content]:
        block = record(part)
        kind = word(block.get("type"))
        if kind in ("tool_use", "toolCall"):
            arguments = block.get("input", block.get("arguments"))
            transcript.call(reply, word(block.get("id")), word(block.get("name")), arguments)
        elif kind in ("thinking", "redacted_thinking", "reasoning"):
            reply.think(text(block.get("thinking") or block.get("text")))
        elif not block or "text" in block or kind == "server_tool_use":
            reply.write(text(part))
        else:
            log.unknown[f"{kind} block"] += 1


def answer_blocks(transcript: Transcript, content: Any) -> str:
    """Hand a user message's tool results to their calls, and return the rest of it."""
    rest = []
    for part in content if isinstance(content, list) else [content]:
        if (block := record(part)).get("type") == "tool_result":
            output, failed = text(block.get("content")), bool(block.get("is_error"))
            transcript.answer(word(block.get("tool_use_id")), output, failed)
        else:
            rest.append(part)
    return text(rest)


def is_model_item(item: Record) -> bool:
    """Whether the model wrote this item of the Responses API."""
    kind = word(item.get("type"))
    return kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"


def add_model_item(transcript: Transcript, reply: ModelCall, item: Record) -> None:
    kind = word(item.get("type"))
    if kind == "reasoning":
        reply.think(text(item.get("content") or item.get("summary")))
    elif kind.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        name = word(item.get("name")) or kind.removesuffix("_call")
        transcript.call(reply, word(item.get("call_id")), name, arguments)
    else:
        reply.write(text(item.get("content")))


def tool_definitions(listed: Any) -> list[Record]:
    """Tools in a scenario's form."""
    tools = {}
    for entry in objects(listed):
        tool = record(entry, "function") or entry
        if name := word(tool.get("name")):
            parameters = record(tool, "parameters") or record(tool, "input_schema")
            fields = {"description": text(tool.get("description")), "parameters": parameters}
            tools[name] = {"name": name, **{key: value for key, value in fields.items() if value}}
    return list(tools.values())
