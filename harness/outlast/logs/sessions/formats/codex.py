"""Codex: JSON Lines of Responses API items, with usage in events of its own."""

import re
from collections.abc import Iterator
from math import inf

from outlast.io.read.fields import Record, as_dict, as_str, objects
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
_BYTES_A_UNIT = {"tokens": 4, "bytes": 1}
_TRUNCATION_SLACK = 1.2
_COPYING_SECONDS = 1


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
    reader = _Reader(any(as_dict(line, "payload", "info", "last_token_usage") for line in lines))
    for line in lines:
        reader.take(line)
    if reader.copying_until is not None:
        reader.transcript.inherit()
    yield reader.log


class _Reader:
    def __init__(self, has_usage: bool) -> None:
        self.log = Log()
        self.transcript = self.log.main
        self.has_usage = has_usage
        self.model = ""
        self.asked: float | None = None
        self.open: ModelCall | None = None
        """The response that is still receiving items."""
        self.answered = False
        self.early: ModelCall | None = None
        """Older versions write a response's usage before its items."""
        self.totals: Record = {}
        self.just_recorded: Usage | None = None
        """Newer ones write it twice: as a record, and then as an event."""
        self.family = self.asked_tier = ""
        self.effort: object = None
        self.first_own_line: int | None = None
        self.turn_starts: list[int] = []
        self.longest_output: int | None = None
        self.first_outputs: dict[str, str] = {}
        self.copying_until: float | None = None
        """A fork or a sub-agent opens with a copy of its parent's lines, written all at once."""

    def take(self, line: Record) -> None:
        kind, now = (
            as_str(line.get("type") or line.get("record_type")),
            as_time(line.get("timestamp")),
        )
        payload = as_dict(line, "payload")
        if self.first_own_line is not None and line.get("ordinal") == self.first_own_line:
            self.stop_copying()
        if kind == "session_meta":
            self.start(payload, now)
        elif kind == "turn_context":
            self.model = as_str(payload.get("model")) or self.model
            if self.effort not in (None, effort := payload.get("effort") or self.effort):
                self.transcript.change("parameters")
            self.effort = effort
            policy = as_dict(payload, "truncation_policy")
            size = (count(policy.get("limit")) or 0) * _BYTES_A_UNIT.get(
                as_str(policy.get("mode")), 0
            )
            self.longest_output = round(size * _TRUNCATION_SLACK) or None
        elif kind == "compacted":
            self.compact(payload)
        elif payload.get("type") == "token_count":
            self.count_tokens(as_dict(payload, "info"), now)
        elif kind == "token_usage_record":
            self.model = as_str(payload.get("model")) or self.model
            self.just_recorded = _usage(as_dict(payload, "usage"))
            self.account(self.just_recorded, as_str(payload.get("response_id")), payload, now)
        elif payload.get("type") == "thread_settings_applied":
            self.asked_tier = _tier(as_dict(payload, "thread_settings"))
        elif payload.get("type") == "thread_rolled_back":
            self.roll_back(count(payload.get("num_turns")) or 0)
        elif kind == "response_item":
            limit = count(as_dict(line, "metadata").get("fallback_token_limit_override"))
            self.longest_output = limit * _BYTES_A_UNIT["tokens"] if limit else self.longest_output
            self.item(payload, now)
        elif kind not in _BOOKKEEPING and "instructions" not in line:
            self.item(line, now)  # the first versions wrote bare items

    def start(self, meta: Record, now: float | None) -> None:
        if self.log.session or self.transcript.directory or self.transcript.events:
            return
        spawn = as_dict(meta, "source", "subagent", "thread_spawn")
        parent = (meta.get("session_id") or spawn.get("parent_thread_id")) if spawn else None
        self.log.session = as_str(parent or meta.get("id"))
        self.family = as_str(meta.get("forked_from_id") or meta.get("id"))
        self.transcript.directory = as_str(meta.get("cwd"))
        self.transcript.instruct(text(meta.get("base_instructions")))
        if now and (meta.get("forked_from_id") or as_dict(meta, "source").get("subagent")):
            self.first_own_line = count(meta.get("subagent_history_start_ordinal"))
            self.copying_until = inf if self.first_own_line else now + _COPYING_SECONDS

    def item(self, item: Record, now: float | None) -> None:
        kind = as_str(item.get("type"))
        if is_model_item(item):
            add_model_item(self.transcript, self.response(kind, now), item)
            return
        if kind.endswith("_output"):
            output = self.as_sent(text(item.get("output", item.get("tools"))))
            self.transcript.answer(as_str(item.get("call_id")), output)
            self.answered = True
        elif kind == "message":
            self.message(as_str(item.get("role")), text(item.get("content")))
        elif kind == "agent_message":
            self.transcript.inject(text(item.get("content")))
        elif kind == "additional_tools":
            self.transcript.describe([], tool_definitions(item.get("tools")))
        elif kind not in _BOOKKEEPING:
            self.log.unknown[kind] += 1
        self.asked = now

    def message(self, role: str, said: str) -> None:
        if role != "user" and said in self.transcript.system:
            return  # the base instructions, which newer versions log twice
        if role != "user":
            self.transcript.instruct(said)
        elif _INJECTED.match(said):
            self.transcript.inject(said)
        else:
            self.turn_starts.append(len(self.transcript.events))
            self.transcript.user(said)
            self.open = self.early = None

    def response(self, kind: str, now: float | None) -> ModelCall:
        # Parallel calls may alternate with their outputs. Then only usage tells responses apart.
        goes_on = not self.answered or (self.has_usage and kind.endswith("_call"))
        if self.open is None or not goes_on:
            if self.copying_until is not None and (now is None or now > self.copying_until):
                self.stop_copying()
            reply = self.early or self.new_call(now)
            reply.purpose = "step"
            self.open = self.transcript.reply(reply)
            self.asked, self.early, self.answered = None, None, False
        return self.open

    def new_call(self, now: float | None) -> ModelCall:
        return ModelCall(self.asked or now, self.model, asked_tier=self.asked_tier)

    def stop_copying(self) -> None:
        if self.transcript.replies:
            self.transcript.inherit()
            self.turn_starts.clear()
        self.copying_until = self.first_own_line = self.open = None

    def count_tokens(self, info: Record, now: float | None) -> None:
        self.log.context_limit = count(info.get("model_context_window")) or self.log.context_limit
        last = as_dict(info, "last_token_usage")
        totals, usage = as_dict(info, "total_token_usage") or last, _usage(last)
        if totals != self.totals and usage.prompt_tokens:
            if usage != self.just_recorded:
                name = f"{self.family} {totals.get('input_tokens')}" if self.family else ""
                self.account(usage, name, info, now)
            self.totals, self.just_recorded = totals, None

    def account(self, usage: Usage, name: str, given: Record, now: float | None) -> None:
        call, self.open = self.open, None
        if call is None or call.usage.prompt_tokens is not None:
            call = self.early = self.transcript.bill(self.new_call(now), "side")
        call.usage, call.id, call.tier = usage, name, _tier(given)

    def as_sent(self, output: str) -> str:
        """The log holds all of an output, but the model saw only its two ends."""
        if self.longest_output and len(output) > self.longest_output:
            half = self.longest_output // 2 or 1
            output = f"{output[:half]}\n[truncated]\n{output[-half:]}"
        # Results that differ only in their chunk id and timing are the same result.
        return self.first_outputs.setdefault(_HEADER_NOISE.sub("", output, count=2), output)

    def compact(self, payload: Record) -> None:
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
        elif self.early:
            self.early.purpose = "summary"
        kept = [text(item.get("content")) for item in objects(payload.get("replacement_history"))]
        fresh = [said for said in kept if said not in self.transcript.system]
        self.transcript.compact(LoggedCompaction(paragraphs(*fresh) or summary))
        self.open = self.early = None

    def roll_back(self, turns: int) -> None:
        if turns and self.turn_starts:
            events, start = self.transcript.events, self.turn_starts[-turns:][0]
            for event in events[start:]:
                if isinstance(event, ModelCall):
                    event.purpose = "abandoned"
            del events[start:], self.turn_starts[-turns:]
            self.open = None


def _usage(given: Record) -> Usage:
    return Usage(
        prompt_tokens=count(given.get("input_tokens")) or None,
        cached_tokens=count(given.get("cached_input_tokens")),
        cache_write_tokens=count(given.get("cache_write_input_tokens")),
        output_tokens=count(given.get("output_tokens")),
        reasoning_tokens=count(given.get("reasoning_output_tokens")),
    )


def _tier(holder: Record) -> str:
    return "" if (tier := as_str(holder.get("service_tier"))) in _USUAL_TIERS else tier
