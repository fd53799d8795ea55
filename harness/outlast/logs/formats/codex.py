"""Codex: JSON Lines of Responses API items, with usage in events of its own."""

import re
from pathlib import Path

from outlast.apis.responses import is_model_item
from outlast.inputs.fields import Record, objects, record, word
from outlast.logs.fields import count, moment, text
from outlast.logs.formats.blocks import add_model_item
from outlast.logs.transcript import Compacted, Log, ModelCall, paragraphs
from outlast.wire.usage import Usage

_BOOKKEEPING = (
    "event_msg", "ghost_snapshot", "inter_agent_communication_metadata", "state",
    "token_usage_record", "world_state",
)  # fmt: skip
_INJECTED = re.compile(r"\s*(<[a-z_ ]+>|# AGENTS\.md)")
_HEADER_NOISE = re.compile(r'^(Chunk ID|Wall time): .*\n|"duration_seconds":[\d.]+', re.MULTILINE)
_BYTES_A_UNIT = {"tokens": 4, "bytes": 1}
_TRUNCATION_SLACK = 1.2
_COPYING_SECONDS = 1


def matches(records: list[Record]) -> bool:
    return any(
        line.get("type") in ("session_meta", "response_item") or line.get("record_type") == "state"
        for line in records
    )


def read(records: list[Record], path: Path) -> Log:
    reader = _Reader(any(record(line, "payload", "info", "last_token_usage") for line in records))
    for line in records:
        reader.take(line)
    if reader.copying_until is not None:
        reader.transcript.inherit()
    return reader.log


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
        self.early_usage: Usage | None = None
        """Older versions write a response's usage before its items."""
        self.totals: Record = {}
        self.turn_starts: list[int] = []
        self.longest_output: int | None = None
        self.first_outputs: dict[str, str] = {}
        self.copying_until: float | None = None
        """A fork or a sub-agent opens with a copy of its parent's lines, written all at once."""

    def take(self, line: Record) -> None:
        kind, now = word(line.get("type") or line.get("record_type")), moment(line.get("timestamp"))
        payload = record(line, "payload")
        if kind == "session_meta":
            self.start(payload, now)
        elif kind == "turn_context":
            self.model = word(payload.get("model")) or self.model
            policy = record(payload, "truncation_policy")
            size = (count(policy.get("limit")) or 0) * _BYTES_A_UNIT.get(
                word(policy.get("mode")), 0
            )
            self.longest_output = round(size * _TRUNCATION_SLACK) or None
        elif kind == "compacted":
            self.compact(payload)
        elif payload.get("type") == "token_count":
            self.account(record(payload, "info"))
        elif payload.get("type") == "thread_rolled_back":
            self.roll_back(count(payload.get("num_turns")) or 0)
        elif kind == "response_item":
            self.item(payload, now)
        elif kind not in _BOOKKEEPING and "instructions" not in line:
            self.item(line, now)  # the first versions wrote bare items

    def start(self, meta: Record, now: float | None) -> None:
        if self.transcript.directory or self.transcript.events:
            return
        self.transcript.directory = word(meta.get("cwd"))
        self.transcript.instruct(text(meta.get("base_instructions")))
        if now and (meta.get("forked_from_id") or record(meta, "source").get("subagent")):
            self.copying_until = now + _COPYING_SECONDS

    def item(self, item: Record, now: float | None) -> None:
        kind = word(item.get("type"))
        if is_model_item(item):
            add_model_item(self.transcript, self.response(kind, now), item)
            return
        if kind.endswith("_output"):
            output = self.as_sent(text(item.get("output", item.get("tools"))))
            self.transcript.answer(word(item.get("call_id")), output)
            self.answered = True
        elif kind == "message":
            self.message(word(item.get("role")), text(item.get("content")))
        elif kind not in _BOOKKEEPING:
            self.log.unknown[kind] += 1
        self.asked = now

    def message(self, role: str, said: str) -> None:
        if role != "user":
            self.transcript.instruct(said)
        elif _INJECTED.match(said):
            self.transcript.inject(said)
        else:
            self.turn_starts.append(len(self.transcript.events))
            self.transcript.user(said)
            self.open = self.early_usage = None

    def response(self, kind: str, now: float | None) -> ModelCall:
        # Parallel calls may alternate with their outputs. Then only usage tells responses apart.
        goes_on = not self.answered or (self.has_usage and kind.endswith("_call"))
        if self.open is None or not goes_on:
            if self.copying_until is not None and (now is None or now > self.copying_until):
                self.stop_copying()
            reply = ModelCall(self.asked or now, self.model, self.early_usage or Usage())
            self.open = self.transcript.reply(reply)
            self.asked, self.early_usage, self.answered = None, None, False
        return self.open

    def stop_copying(self) -> None:
        if self.transcript.replies:
            self.transcript.inherit()
            self.turn_starts.clear()
        self.copying_until = None

    def account(self, info: Record) -> None:
        self.log.context_limit = count(info.get("model_context_window")) or self.log.context_limit
        last = record(info, "last_token_usage")
        totals = record(info, "total_token_usage") or last
        if totals == self.totals or not count(last.get("input_tokens")):
            return
        self.totals = totals
        usage = Usage(
            prompt_tokens=count(last.get("input_tokens")),
            cached_tokens=count(last.get("cached_input_tokens")),
            cache_write_tokens=count(last.get("cache_write_input_tokens")),
            output_tokens=count(last.get("output_tokens")),
            reasoning_tokens=count(last.get("reasoning_output_tokens")),
        )
        if self.open is not None and self.open.usage.prompt_tokens is None:
            self.open.usage = usage
        else:
            self.early_usage = usage
        self.open = None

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
            events.pop()  # the call that wrote the summary
        kept = [text(item.get("content")) for item in objects(payload.get("replacement_history"))]
        fresh = [said for said in kept if said not in self.transcript.system]
        events.append(Compacted(paragraphs(*fresh) or summary))
        self.open = self.early_usage = None

    def roll_back(self, turns: int) -> None:
        if turns and self.turn_starts:
            events, start = self.transcript.events, self.turn_starts[-turns:][0]
            self.log.abandoned += sum(isinstance(event, ModelCall) for event in events[start:])
            del events[start:], self.turn_starts[-turns:]
            self.open = None
