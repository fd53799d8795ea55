"""Refuses what Anthropic's Messages API would refuse in a request's fields and blocks."""

import re
from collections.abc import Mapping
from itertools import groupby, takewhile
from typing import Any

from outlast.io.read.fields import Record, at
from outlast.llm.prompt.compaction import is_altered, is_compaction
from outlast.llm.protocols.server_protocol import RequestRefused, check_types, checked_edits

_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")
# The real API refuses any field that it does not know. Its betas keep adding fields, so this server
# refuses only those that belong to OpenAI's APIs.
_OPENAI_FIELDS = (
    "stream_options", "max_completion_tokens", "max_output_tokens", "n", "stop", "user", "store",
    "reasoning", "reasoning_effort", "response_format", "parallel_tool_calls", "prompt_cache_key",
    "prompt_cache_options", "prompt_cache_breakpoint", "input", "instructions",
)  # fmt: skip
_TOOL_ID = re.compile(r"[a-zA-Z0-9_-]+")


def check_fields(body: Record, headers: Mapping[str, str]) -> None:
    """Refuses a body that lacks a required field, or has one that its headers do not allow."""
    if not (version := headers.get("anthropic-version")):
        raise RequestRefused("anthropic-version: header is required")
    check_types(body, model=str, messages=list, tools=list, stream=bool, cache_control=dict)
    for name in ("model", "messages"):
        if not body.get(name):
            raise RequestRefused(f"{name}: Field required")
    refused = list(_OPENAI_FIELDS)
    if version >= _VERSION_WITHOUT_SAMPLING:
        refused += _SAMPLING
    if not headers.get("anthropic-beta"):
        refused.append("context_management")
    for name in refused:
        if name in body:
            raise RequestRefused(f"{name}: Extra inputs are not permitted")
    for edit in checked_edits(body, "anthropic"):
        if edit.beta not in _betas(headers):
            raise RequestRefused(f"{edit.type} needs the header `anthropic-beta: {edit.beta}`")
    for index, tool in enumerate(body.get("tools") or ()):
        is_client_tool = tool.get("type") in (None, "custom", "function")
        if is_client_tool and not (tool.get("name") and isinstance(tool.get("input_schema"), dict)):
            raise RequestRefused(f"tools.{index}: a tool needs a `name` and an `input_schema`")


def _betas(headers: Mapping[str, str]) -> list[str]:
    """Returns the betas that the headers name, in one header or in several."""
    values = (value for name, value in headers.items() if name.lower() == "anthropic-beta")
    return [beta.strip() for value in values for beta in value.split(",")]


def read_turn(place: str, message: Any) -> tuple[str, list[Record]]:
    """Checks a message, and returns its role and its content blocks."""
    role = at(message, "role")
    if role not in ("user", "assistant", "system") or (role, place) == ("system", "messages.0"):
        raise RequestRefused(
            f"{place}: Unexpected role {role!r}. Use user or assistant; the system prompt is the "
            "top-level `system`"
        )
    for name in ("tool_calls", "tool_call_id", "reasoning_content", "cache_control"):
        if name in message:
            raise RequestRefused(f"{place}.{name}: Extra inputs are not permitted")
    if role != "system" and not message.get("content"):
        raise RequestRefused(f"{place}: all messages must have non-empty content")
    return role, read_blocks(f"{place}.content", message.get("content") or [])


def read_blocks(place: str, content: Any) -> list[Record]:
    """Checks a message's content or the system prompt, and returns it as blocks."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if not isinstance(blocks, list):
        raise RequestRefused(f"{place}: Input should be a string or a list of blocks")
    for index, block in enumerate(blocks):
        if fault := _block_fault(block):
            raise RequestRefused(f"{place}.{index}: {fault}")
    return blocks


def _block_fault(block: Any) -> str | None:
    match at(block, "type"):
        case None:
            return "a block must be an object with a `type`"
        case "text" if not (isinstance(text := block.get("text"), str) and text.strip()):
            return "text content blocks must be non-empty"
        case "tool_use" if not isinstance(block.get("input"), dict):
            return "tool_use.input: Input should be an object"
        case "tool_use" if not _TOOL_ID.fullmatch(str(block.get("id", ""))):
            return f"tool_use.id: String should match pattern '^{_TOOL_ID.pattern}$'"
        case "compaction" if block.get("content") == "":
            return "compaction.content: content must be non-empty, or null"
        case "thinking" if not block.get("signature"):
            return "thinking.signature: Field required"
    if "prompt_cache_breakpoint" in block:
        return "prompt_cache_breakpoint: Extra inputs are not permitted"
    return None


def check_pairs(turns: list[tuple[str, list[Record]]]) -> None:
    """Refuses a `tool_use` unless its `tool_result` is at the start of the next user turn.

    A result without a call, and a repeated id, are refused too.
    """
    pending_ids: list[str] = []
    used_ids: set[str] = set()
    for _, same_role_turns in groupby([*turns, ("end", [])], key=lambda turn: turn[0]):
        blocks = [block for _, turn_blocks in same_role_turns for block in turn_blocks]
        leading_results = takewhile(lambda block: block["type"] == "tool_result", blocks)
        answered = [str(block.get("tool_use_id")) for block in leading_results]
        if unanswered := [call_id for call_id in pending_ids if call_id not in answered]:
            raise RequestRefused(
                "`tool_use` ids were found without `tool_result` blocks immediately after: "
                f"{', '.join(unanswered)}"
            )
        results = (block for block in blocks if block["type"] == "tool_result")
        for call_id in (str(result.get("tool_use_id")) for result in results):
            if call_id not in pending_ids:
                raise RequestRefused(
                    f"unexpected `tool_use_id` found in `tool_result` blocks: {call_id}"
                )
            pending_ids.remove(call_id)
        pending_ids = [str(block["id"]) for block in blocks if block["type"] == "tool_use"]
        expected_count = len(used_ids) + len(pending_ids)
        used_ids.update(pending_ids)
        if len(used_ids) < expected_count:
            raise RequestRefused("`tool_use` ids must be unique")


def check_signed_compactions(blocks: list[Record]) -> None:
    """Refuses a summary made on demand, unless it is unchanged and opens the messages."""
    for index, block in enumerate(blocks):
        if not (is_compaction(block) and block.get("signature")):
            continue
        if index > 0:
            raise RequestRefused(
                "compaction_block_misplaced: a signed compaction block must come first in "
                "`messages`, in place of the messages that it summarises."
            )
        if is_altered(block):
            raise RequestRefused("The compaction block was changed. Send it back as it came.")
