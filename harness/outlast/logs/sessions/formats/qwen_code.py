"""Qwen Code: lines like Claude Code's that hold Gemini's parts. Telemetry lists every call."""

from collections.abc import Iterator

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.logs.sessions.fields import as_time, text
from outlast.logs.sessions.formats.gemini_cli import result_in, said_in, usage_of
from outlast.logs.sessions.records import LogFile, live_entries
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    paragraphs,
)

_IN_TELEMETRY = ("input", "cached_content", "output", "thoughts", "total")
_NEAREST = 8  # calls back, among which a reply's telemetry is looked for
_IN_REPLY = ("prompt", "cachedContent", "candidates", "thoughts", "total")


def sniff(records: list[Record]) -> bool:
    return any("sessionId" in line and "parts" in as_dict(line, "message") for line in records)


def read(source: LogFile) -> Iterator[Log]:
    log, lines = Log(), list(source.records())
    main, live = log.main, live_entries(lines, "uuid", "parentUuid")
    agents: dict[str, Transcript] = {}
    asked = None
    for at, line in enumerate(lines):
        kind, parts = as_str(line.get("type")), objects(as_dict(line, "message").get("parts"))
        log.session, main.directory = (
            as_str(line.get("sessionId")),
            main.directory or as_str(line.get("cwd")),
        )
        if as_str(as_dict(line, "systemPayload", "uiEvent").get("event.name")).endswith(
            "api_response"
        ):
            _bill(main, agents, as_dict(line, "systemPayload", "uiEvent"))
        elif kind == "assistant":
            _add_reply(main, line, parts, asked, is_live=at in live)
        elif kind in ("user", "tool_result") and at in live:
            asked, failed = (
                as_time(line.get("timestamp")),
                as_dict(line, "toolCallResult").get("error"),
            )
            for part in parts:
                main.answer(
                    as_str(as_dict(part, "functionResponse").get("id")) or "-",
                    result_in(part),
                    bool(failed),
                )
            main.user(said_in(parts))
        elif line.get("subtype") == "chat_compression" and at in live:
            kept = objects(as_dict(line, "systemPayload").get("compressedHistory"))
            main.compact(
                LoggedCompaction(paragraphs(*(said_in(each.get("parts")) for each in kept)))
            )
        elif kind not in ("system", "user", "tool_result"):
            log.unknown[kind] += 1
    log.agents = list(agents.values())
    yield log


def _bill(main: Transcript, agents: dict[str, Transcript], event: Record) -> None:
    """A sub-agent's calls are nowhere else. Its prompt ids are SESSION#AGENT#TURN."""
    usage = usage_of(*(event.get(f"{name}_token_count") for name in _IN_TELEMETRY))
    time, name = as_time(event.get("event.timestamp")), as_str(event.get("response_id"))
    agent = "".join(as_str(event.get("prompt_id")).split("#")[1:2]) or as_str(
        event.get("subagent_name")
    )
    transcript = agents.setdefault(agent, Transcript()) if agent else main
    transcript.bill(ModelCall(time, as_str(event.get("model")), usage, name), "side")


def _add_reply(
    main: Transcript, line: Record, parts: list[Record], asked: float | None, *, is_live: bool
) -> None:
    usage = usage_of(
        *(as_dict(line, "usageMetadata").get(f"{name}TokenCount") for name in _IN_REPLY)
    )
    time = asked or as_time(line.get("timestamp"))
    call = ModelCall(
        time, as_str(line.get("model")), usage, as_str(line.get("uuid")), text=said_in(parts)
    )
    for told in reversed(main.billed[-_NEAREST:]):
        if told.purpose == "side" and usage.prompt_tokens in (None, told.usage.prompt_tokens):
            main.billed.remove(told)  # the same call
            call.usage = usage if usage.prompt_tokens else told.usage
            break
    if not is_live:
        main.bill(call, "abandoned")
        return
    main.reply(call)
    for part in parts:
        if made := as_dict(part, "functionCall"):
            main.call(call, as_str(made.get("id")), as_str(made.get("name")), made.get("args"))
        elif part.get("thought"):
            call.think(text(part.get("text")))
