"""Reads Qwen Code's session logs.

The lines form a tree like Claude Code's, and hold the parts of Gemini's API. Telemetry events list
every call, so a reply appears twice and is matched to its event by its prompt tokens.
"""

from collections.abc import Iterator
from pathlib import Path

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.paths import env_path
from outlast.logs.sessions.fields import as_time, text
from outlast.logs.sessions.formats.gemini_parts import (
    text_of_parts,
    tool_result_text,
    usage_from_counts,
)
from outlast.logs.sessions.records import LogFile, live_entries
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    paragraphs,
)

_TELEMETRY_COUNTS = ("input", "cached_content", "output", "thoughts", "total", "tool")
_LOOKBACK_CALLS = 8  # A reply's telemetry is looked for among this many calls.
_REPLY_COUNTS = ("prompt", "cachedContent", "candidates", "thoughts", "total", "toolUsePrompt")


def usual_folders() -> dict[Path, str]:
    """Returns each folder in which Qwen Code keeps its logs, with their glob pattern."""
    home = env_path("QWEN_RUNTIME_DIR") or env_path("QWEN_HOME") or Path.home() / ".qwen"
    # Archived sessions are a level down, in `chats/archive`.
    return {home / name: "*/chats/**/*.json*" for name in ("projects", "tmp")}


def sniff(records: list[Record]) -> bool:
    return any("sessionId" in line and "parts" in as_dict(line, "message") for line in records)


def read(source: LogFile) -> Iterator[Log]:
    log, lines = Log(), list(source.records())
    main, live = log.main, live_entries(lines, "uuid", "parentUuid")
    agents: dict[str, Transcript] = {}
    request_time = None
    for position, line in enumerate(lines):
        kind, parts = as_str(line.get("type")), objects(as_dict(line, "message").get("parts"))
        log.session = as_str(line.get("sessionId"))
        main.directory = main.directory or as_str(line.get("cwd"))
        event = as_dict(line, "systemPayload", "uiEvent")
        if as_str(event.get("event.name")).endswith("api_response"):
            _bill_telemetry(main, agents, event)
        elif kind == "assistant":
            _add_reply(main, line, parts, request_time, is_live=position in live)
        elif kind in ("user", "tool_result") and position in live:
            request_time = as_time(line.get("timestamp"))
            failed = bool(as_dict(line, "toolCallResult").get("error"))
            for part in parts:
                call_id = as_str(as_dict(part, "functionResponse").get("id")) or "-"
                main.answer(call_id, tool_result_text(part), failed)
            main.user(text_of_parts(parts))
        elif line.get("subtype") == "chat_compression" and position in live:
            kept = objects(as_dict(line, "systemPayload").get("compressedHistory"))
            main.compact(
                LoggedCompaction(
                    paragraphs(*(text_of_parts(message.get("parts")) for message in kept))
                )
            )
        elif kind not in ("system", "user", "tool_result"):
            log.unknown[kind] += 1
    log.agents = list(agents.values())
    yield log


def _bill_telemetry(main: Transcript, agents: dict[str, Transcript], event: Record) -> None:
    """Bills the call in a telemetry event, which is the only record of a sub-agent's call."""
    usage = usage_from_counts(*(event.get(f"{name}_token_count") for name in _TELEMETRY_COUNTS))
    time, name = as_time(event.get("event.timestamp")), as_str(event.get("response_id"))
    # A sub-agent's prompt id has the form SESSION#AGENT#TURN.
    id_parts = as_str(event.get("prompt_id")).split("#")
    agent = (id_parts[1] if len(id_parts) > 1 else "") or as_str(event.get("subagent_name"))
    transcript = agents.setdefault(agent, Transcript()) if agent else main
    transcript.bill(ModelCall(time, as_str(event.get("model")), usage, name), "side")


def _add_reply(
    main: Transcript,
    line: Record,
    parts: list[Record],
    request_time: float | None,
    *,
    is_live: bool,
) -> None:
    """Adds a reply, in place of the telemetry event for the same call."""
    usage = usage_from_counts(
        *(as_dict(line, "usageMetadata").get(f"{name}TokenCount") for name in _REPLY_COUNTS)
    )
    time = request_time or as_time(line.get("timestamp"))
    call = ModelCall(
        time, as_str(line.get("model")), usage, as_str(line.get("uuid")), text=text_of_parts(parts)
    )
    for earlier in reversed(main.billed[-_LOOKBACK_CALLS:]):
        if earlier.purpose == "side" and usage.prompt_tokens in (None, earlier.usage.prompt_tokens):
            main.billed.remove(earlier)  # The event describes this same call.
            call.usage = usage if usage.prompt_tokens else earlier.usage
            break
    if not is_live:
        main.bill(call, "abandoned")
        return
    main.reply(call)
    for part in parts:
        if function_call := as_dict(part, "functionCall"):
            main.call(
                call,
                as_str(function_call.get("id")),
                as_str(function_call.get("name")),
                function_call.get("args"),
            )
        elif part.get("thought"):
            call.think(text(part.get("text")))
