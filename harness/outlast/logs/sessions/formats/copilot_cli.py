"""Reads GitHub Copilot CLI's session logs.

A log is JSON Lines of events. It holds every message, but counts input only as a total for each
model, when the program exits. Each total is shared evenly among its calls. That gives the bill,
but says nothing about which calls missed the cache.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from outlast.io.read.fields import Record, as_dict, as_str, at, objects
from outlast.io.read.paths import env_path
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.charges import CHARACTERS_A_TOKEN
from outlast.logs.sessions.fields import as_time, count, text
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall, Transcript

_FIRST_CUMULATIVE_VERSION = (1, 0, 78)
_MOST_REQUESTS = 100_000
_SIGNS = ("session.start", "session.resume", "session.shutdown", "assistant.message")
_COUNTS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens")
_EARLIER_COUNTS = ("input", "cachedInput", "output")


class _ModelTotals(NamedTuple):
    """What a session has used of one model. The input includes the cache's reads and writes."""

    requests: int = 0
    prompt: int = 0
    cached: int = 0
    written: int = 0
    output: int = 0
    reasoning: int = 0


def usual_folders() -> dict[Path, str]:
    """Return the folder in which Copilot CLI keeps its logs, with their glob pattern."""
    home = env_path("COPILOT_HOME") or Path.home() / ".copilot"
    return {home / "session-state": "*/events.jsonl*"}


def sniff(records: list[Record]) -> bool:
    return any(event.get("type") in _SIGNS and as_dict(event, "data") for event in records)


def read(source: LogFile) -> Iterator[Log]:
    reader = _EventReader()
    for event in source.records():
        reader.add(event)
    yield reader.finish()


class _EventReader:
    """Builds a log from its events, in order."""

    def __init__(self) -> None:
        self.log = Log(has_only_totals=True)
        self.transcripts: defaultdict[str, Transcript] = defaultdict(Transcript)
        self.transcripts[""] = self.log.main
        self.model = ""
        self.version: tuple[int, ...] = ()
        self.uncounted: list[ModelCall] = []
        """The replies since the last shutdown."""
        self.logged_output = 0
        """The output tokens of those replies."""
        self.last_totals: dict[str, _ModelTotals] = {}
        self.shares: dict[ModelCall, ModelCall] = {}
        """For each reply, the call that is billed in its place."""

    def add(self, event: Record) -> None:
        data, time = as_dict(event, "data"), as_time(event.get("timestamp"))
        transcript = self.transcripts[as_str(event.get("agentId"))]
        event_id = f"{self.log.session}/{as_str(event.get('id')) or time}"
        match event.get("type"):
            case "session.start" | "session.resume":
                self._start(data)
            case "session.model_change":
                self.model = as_str(data.get("newModel"))
            case "system.message":
                transcript.describe([*filter(None, [text(data.get("content"))])], [])
            case "user.message":
                transcript.user(text(data.get("transformedContent") or data.get("content")))
            case "system.notification":
                transcript.inject(text(data.get("content")))
            case "assistant.message":
                self._add_reply(transcript, data, time)
            case "tool.execution_start":
                server = as_str(data.get("mcpServerName"))
                transcript.name_server(as_str(data.get("toolCallId")), server)
            case "tool.execution_complete":
                output = text(at(data, "result.content") or at(data, "error.message"))
                failed = data.get("success") is False
                transcript.answer(as_str(data.get("toolCallId")), output, failed)
            case "session.compaction_complete":
                self._add_compaction(transcript, data, time, event_id)
            case "session.shutdown":
                self.log.main.unseen_tokens = count(data.get("toolDefinitionsTokens")) or 0
                self._share_out(as_dict(data, "modelMetrics"), time, event_id)

    def finish(self) -> Log:
        log = self.log
        log.main, *log.agents = self.transcripts.values()
        for transcript in log.transcripts:
            transcript.billed = [self.shares.get(call, call) for call in transcript.billed]
        if self.uncounted:
            log.faults.append(
                "Copilot CLI logs its usage only when it exits, and this session has not since "
                "its last reply."
            )
        log.warnings.append(
            "it has no usage for single calls, so the replay is not checked against its bill."
        )
        return log

    def _start(self, data: Record) -> None:
        log = self.log
        log.session = log.session or as_str(data.get("sessionId"))
        log.main.directory = log.main.directory or as_str(at(data, "context.cwd"))
        self.model = as_str(data.get("selectedModel")) or self.model
        numbers = re.findall(r"\d{1,9}", as_str(data.get("copilotVersion")))
        self.version = tuple(map(int, numbers)) or self.version

    def _add_reply(self, transcript: Transcript, data: Record, time: float | None) -> None:
        last = transcript.events[-1] if transcript.events else None
        if count(data.get("chunkIndex")) and isinstance(last, ModelCall):
            reply = last
        else:
            reply = transcript.reply(ModelCall(time, as_str(data.get("model")) or self.model))
            self.uncounted.append(reply)
        output = count(data.get("outputTokens")) or 0
        self.logged_output += output
        reply.write(text(data.get("content")))
        for call in objects(data.get("toolRequests")):
            call_id, name = as_str(call.get("toolCallId")), as_str(call.get("name"))
            transcript.call(reply, call_id, name, call.get("arguments"))
        if output and (data.get("reasoningOpaque") or data.get("reasoningText")):
            visible = len(reply.text) + sum(call.argument_length for call in reply.calls)
            reply.think("")
            reply.reasoning_tokens = max(0, output - round(visible / CHARACTERS_A_TOKEN))

    def _add_compaction(
        self, transcript: Transcript, data: Record, time: float | None, event_id: str
    ) -> None:
        """Add a compaction and its call, which the totals at shutdown leave out."""
        used = as_dict(data, "compactionTokensUsed")
        prompt, cached, written, output, _ = (count(used.get(name)) for name in _COUNTS)
        if not prompt:
            prompt, cached, output = (count(used.get(name)) for name in _EARLIER_COUNTS)
        if prompt:
            usage = Usage(prompt, cached, written, output)
            replies = transcript.replies
            model = as_str(used.get("model")) or (replies[-1].model if replies else self.model)
            transcript.bill(ModelCall(time, model, usage, event_id), "side")
        if data.get("success") is not False:
            automatic = data.get("trigger") != "manual"
            transcript.compact(LoggedCompaction(text(data.get("summaryContent")), 0, automatic))

    def _share_out(self, metrics: Record, time: float | None, event_id: str) -> None:
        """Bill what a shutdown adds to each model's totals, in equal shares for its requests."""
        totals = {model: _model_totals(as_dict(fields)) for model, fields in metrics.items()}
        earlier = self.last_totals if self._is_cumulative(totals) else {}
        for model, total in totals.items():
            added = _ModelTotals(*map(int.__sub__, total, earlier.get(model, _ModelTotals())))
            # Older versions do not say which model wrote a reply.
            replies = (r for r in self.uncounted if r.model == model or r.model not in totals)
            unshared = (reply for reply in replies if reply not in self.shares)
            for number, usage in enumerate(_equal_shares(added)):
                share = ModelCall(time, model, usage, f"{event_id}/{model}/{number}", "side")
                if reply := next(unshared, None):
                    share.time = reply.time
                    self.shares[reply] = share
                else:
                    self.log.main.billed.append(share)
        self.last_totals = totals or self.last_totals
        self.uncounted, self.logged_output = [], 0

    def _is_cumulative(self, totals: dict[str, _ModelTotals]) -> bool:
        """Whether a resumed session's totals include those of the shutdown before.

        The replies' own output counts tell, if they add up. Otherwise the version does.
        """
        for model, before in self.last_totals.items():
            if any(map(int.__lt__, totals.get(model, _ModelTotals()), before)):
                return False
        output, output_before = (
            sum(total.output for total in side.values()) for side in (totals, self.last_totals)
        )
        if output == self.logged_output:
            return False
        adds_up = output == output_before + self.logged_output
        return adds_up or self.version >= _FIRST_CUMULATIVE_VERSION


def _model_totals(metrics: Record) -> _ModelTotals:
    tokens = (count(at(metrics, f"usage.{name}"), None) or 0 for name in _COUNTS)
    return _ModelTotals(count(at(metrics, "requests.count"), _MOST_REQUESTS) or 0, *tokens)


def _equal_shares(totals: _ModelTotals) -> Iterator[Usage]:
    """Yield a usage for each request. Together they add up to the totals exactly."""
    requests = max(1, totals.requests) if totals.prompt else 0
    for number in range(requests):
        prompt, cached, written, output, reasoning = ((n + number) // requests for n in totals[1:])
        yield Usage(prompt, cached, written, output, reasoning)
