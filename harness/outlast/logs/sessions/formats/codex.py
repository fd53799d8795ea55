"""Reads Codex's session logs.

A log is JSON Lines of Responses API items. Usage comes in separate events, and nothing marks where
a response ends, so the reader infers that from the order of items and usage.
"""

import re
from collections.abc import Iterator
from math import inf
from pathlib import Path

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.paths import env_path
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.responses import is_model_item
from outlast.logs.sessions.fields import as_time, count, text
from outlast.logs.sessions.formats.blocks import add_model_item, tool_definitions
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall, paragraphs

_BOOKKEEPING = (
    "event_msg", "ghost_snapshot", "inter_agent_communication_metadata", "state",
    "world_state",
)  # fmt: skip
_EVENTS = ("token_count", "thread_rolled_back", "thread_settings_applied")
_USUAL_TIERS = ("", "default", "auto")
_INJECTED = re.compile(r"\s*(<[a-z_ ]+>|# AGENTS\.md)")
_HEADER_NOISE = re.compile(r'^(Chunk ID|Wall time):? .*\n|"duration_seconds":[\d.]+', re.MULTILINE)
_BYTES_PER_UNIT = {"tokens": 4, "bytes": 1}
_TRUNCATION_SLACK = 1.2
_COPYING_SECONDS = 1


def usual_folders() -> dict[Path, str]:
    """Returns each folder in which Codex keeps its logs, with their glob pattern."""
    home = env_path("CODEX_HOME") or Path.home() / ".codex"
    return {home / name: "**/*.jsonl*" for name in ("sessions", "archived_sessions")}


def sniff(records: list[Record]) -> bool:
    return any(
        line.get("type") in ("session_meta", "response_item") or line.get("record_type") == "state"
        for line in records
    )


def read(source: LogFile) -> Iterator[Log]:
    # Events repeat whole outputs, and only a few kinds of them matter.
    lines = [
        line
        for line in source.records()
        if line.get("type") != "event_msg" or as_dict(line, "payload").get("type") in _EVENTS
    ]
    has_usage = any(as_dict(line, "payload", "info", "last_token_usage") for line in lines)
    reader = _CodexReader(has_usage)
    for line in lines:
        reader.read_line(line)
    if reader.copying_until is not None:
        reader.transcript.inherit()
    yield reader.log


class _CodexReader:
    """Builds a log from Codex's lines, one line at a time."""

    def __init__(self, has_usage: bool) -> None:
        self.log = Log()
        self.transcript = self.log.main
        self.has_usage = has_usage
        self.model = ""
        self.request_time: float | None = None
        self.open_call: ModelCall | None = None
        """The response that is still receiving items."""
        self.has_tool_output = False
        self.early_call: ModelCall | None = None
        """A call whose usage came before its items, as older versions write it."""
        self.totals: Record = {}
        self.just_recorded: Usage | None = None
        """The usage in the last record, which newer versions repeat in an event."""
        self.origin_id = self.asked_tier = ""
        self.effort: object = None
        self.first_own_line: int | None = None
        self.turn_starts: list[int] = []
        self.output_limit: int | None = None
        self.first_outputs: dict[str, str] = {}
        self.copying_until: float | None = None
        """When the copy of its parent's lines ends, which a fork or sub-agent writes at once."""

    def read_line(self, line: Record) -> None:
        """Handles one line, according to its type."""
        kind = as_str(line.get("type") or line.get("record_type"))
        now = as_time(line.get("timestamp"))
        payload = as_dict(line, "payload")
        if self.first_own_line is not None and line.get("ordinal") == self.first_own_line:
            self.stop_copying()
        if kind == "session_meta":
            self.read_header(payload, now)
        elif kind == "turn_context":
            self.read_turn_settings(payload)
        elif kind == "compacted":
            self.compact(payload)
        elif payload.get("type") == "token_count":
            self.count_tokens(as_dict(payload, "info"), now)
        elif kind == "token_usage_record":
            self.model = as_str(payload.get("model")) or self.model
            self.just_recorded = _usage(as_dict(payload, "usage"))
            self.record_usage(self.just_recorded, as_str(payload.get("response_id")), payload, now)
        elif payload.get("type") == "thread_settings_applied":
            self.asked_tier = _tier(as_dict(payload, "thread_settings"))
        elif payload.get("type") == "thread_rolled_back":
            self.roll_back(count(payload.get("num_turns")) or 0)
        elif kind == "response_item":
            limit = count(as_dict(line, "metadata").get("fallback_token_limit_override"))
            self.output_limit = limit * _BYTES_PER_UNIT["tokens"] if limit else self.output_limit
            self.add_item(payload, now)
        elif kind not in _BOOKKEEPING and "instructions" not in line:
            self.add_item(line, now)  # The first versions wrote bare items.

    def read_turn_settings(self, settings: Record) -> None:
        """Notes a turn's model, its reasoning effort and its limit on a tool's output."""
        self.model = as_str(settings.get("model")) or self.model
        effort = settings.get("effort") or self.effort
        if self.effort not in (None, effort):
            self.transcript.change("parameters")
        self.effort = effort
        policy = as_dict(settings, "truncation_policy")
        unit_bytes = _BYTES_PER_UNIT.get(as_str(policy.get("mode")), 0)
        limit_bytes = (count(policy.get("limit")) or 0) * unit_bytes
        self.output_limit = round(limit_bytes * _TRUNCATION_SLACK) or None

    def read_header(self, meta: Record, now: float | None) -> None:
        """Reads the session's header. Later headers, copied from a parent, are ignored."""
        if self.log.session or self.transcript.directory or self.transcript.events:
            return
        spawn = as_dict(meta, "source", "subagent", "thread_spawn")
        parent = (meta.get("session_id") or spawn.get("parent_thread_id")) if spawn else None
        self.log.session = as_str(parent or meta.get("id"))
        self.log.is_subagent = bool(as_dict(meta, "source").get("subagent"))
        self.log.version = as_str(meta.get("cli_version"))
        self.origin_id = as_str(meta.get("forked_from_id") or meta.get("id"))
        self.transcript.directory = as_str(meta.get("cwd"))
        self.transcript.instruct(text(meta.get("base_instructions")))
        if now and (meta.get("forked_from_id") or as_dict(meta, "source").get("subagent")):
            self.first_own_line = count(meta.get("subagent_history_start_ordinal"))
            self.copying_until = inf if self.first_own_line else now + _COPYING_SECONDS

    def add_item(self, item: Record, now: float | None) -> None:
        """Adds one Responses API item to the transcript."""
        kind = as_str(item.get("type"))
        if is_model_item(item):
            add_model_item(self.transcript, self.current_call(kind, now), item)
            if (namespace := as_str(item.get("namespace"))).startswith("mcp__"):
                server = namespace.removeprefix("mcp__").removesuffix("__")
                self.transcript.name_server(as_str(item.get("call_id")), server)
            return
        if kind.endswith("_output"):
            output = self.as_sent(text(item.get("output", item.get("tools"))))
            self.transcript.answer(as_str(item.get("call_id")), output)
            self.has_tool_output = True
        elif kind == "message":
            self.add_message(as_str(item.get("role")), text(item.get("content")))
        elif kind == "agent_message":
            self.transcript.inject(text(item.get("content")))
        elif kind == "additional_tools":
            self.transcript.describe([], tool_definitions(item.get("tools")))
        elif kind not in _BOOKKEEPING:
            self.log.unknown[kind] += 1
        self.request_time = now

    def add_message(self, role: str, content: str) -> None:
        if role != "user" and content in self.transcript.system:
            return  # Newer versions log the base instructions twice.
        if role != "user":
            self.transcript.instruct(content)
        elif _INJECTED.match(content):
            self.transcript.inject(content)
        else:
            self.turn_starts.append(len(self.transcript.events))
            self.transcript.user(content)
            self.open_call = self.early_call = None

    def current_call(self, kind: str, now: float | None) -> ModelCall:
        """Returns the call that a model's item belongs to, starting a new call if need be."""
        # Parallel calls may alternate with their outputs. Then only usage tells responses apart.
        continues = not self.has_tool_output or (self.has_usage and kind.endswith("_call"))
        if self.open_call is None or not continues:
            if self.copying_until is not None and (now is None or now > self.copying_until):
                self.stop_copying()
            reply = self.early_call or self.new_call(now)
            reply.purpose = "step"
            self.open_call = self.transcript.reply(reply)
            self.request_time = self.early_call = None
            self.has_tool_output = False
        return self.open_call

    def new_call(self, now: float | None) -> ModelCall:
        return ModelCall(self.request_time or now, self.model, asked_tier=self.asked_tier)

    def stop_copying(self) -> None:
        """Ends the history that was copied from the parent, so that its calls are not billed."""
        if self.transcript.replies:
            self.transcript.inherit()
            self.turn_starts.clear()
        self.copying_until = self.first_own_line = self.open_call = None

    def count_tokens(self, info: Record, now: float | None) -> None:
        """Handles a `token_count` event, unless it repeats usage that is already recorded."""
        self.log.context_limit = count(info.get("model_context_window")) or self.log.context_limit
        last = as_dict(info, "last_token_usage")
        totals, usage = as_dict(info, "total_token_usage") or last, _usage(last)
        if totals != self.totals and usage.prompt_tokens:
            if usage != self.just_recorded:
                call_id = f"{self.origin_id} {totals.get('input_tokens')}" if self.origin_id else ""
                self.record_usage(usage, call_id, info, now)
            self.totals, self.just_recorded = totals, None

    def record_usage(self, usage: Usage, call_id: str, record: Record, now: float | None) -> None:
        """Gives usage to the open response, or else to a new call whose items may follow."""
        call, self.open_call = self.open_call, None
        if call is None or call.usage.prompt_tokens is not None:
            call = self.early_call = self.transcript.bill(self.new_call(now), "side")
        call.usage = usage
        call.id = call_id
        call.tier = _tier(record)
        if record.get("service_tier") not in (None, "", "auto"):
            call.asked_tier = ""  # The log says what was served.

    def as_sent(self, output: str) -> str:
        """Returns a tool's output as the model saw it. The log holds it before truncation."""
        if self.output_limit and len(output) > self.output_limit:
            half = self.output_limit // 2 or 1
            output = f"{output[:half]}\n[truncated]\n{output[-half:]}"
        # Results that differ only in their chunk id and timing are the same result.
        return self.first_outputs.setdefault(_HEADER_NOISE.sub("", output, count=2), output)

    def compact(self, payload: Record) -> None:
        """Adds a compaction, and marks the call that wrote its summary."""
        events, summary = self.transcript.events, text(payload.get("message"))
        last = events[-1] if events else None
        if (
            isinstance(last, ModelCall)
            and last.text
            and not last.calls
            and summary.endswith(last.text)
        ):
            events.pop()
            last.purpose = "summary"
        elif self.early_call:
            self.early_call.purpose = "summary"
        kept = [text(item.get("content")) for item in objects(payload.get("replacement_history"))]
        history = [content for content in kept if content not in self.transcript.system]
        self.transcript.compact(LoggedCompaction(paragraphs(*history) or summary))
        self.open_call = self.early_call = None

    def roll_back(self, turns: int) -> None:
        """Removes the last turns from the conversation. Their calls are still billed."""
        if turns and self.turn_starts:
            events, start = self.transcript.events, self.turn_starts[-turns:][0]
            for event in events[start:]:
                if isinstance(event, ModelCall):
                    event.purpose = "abandoned"
            del events[start:], self.turn_starts[-turns:]
            self.open_call = None


def _usage(record: Record) -> Usage:
    return Usage(
        prompt_tokens=count(record.get("input_tokens")) or None,
        cached_tokens=count(record.get("cached_input_tokens")),
        cache_write_tokens=count(record.get("cache_write_input_tokens")),
        output_tokens=count(record.get("output_tokens")),
        reasoning_tokens=count(record.get("reasoning_output_tokens")),
    )


def _tier(holder: Record) -> str:
    """Returns the service tier that a record names, or an empty string for the standard tier."""
    return "" if (tier := as_str(holder.get("service_tier"))) in _USUAL_TIERS else tier
