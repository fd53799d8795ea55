"""Claude Code: JSON Lines in a tree, with one response spread over several lines."""

import re
from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.logs.sessions.fields import as_time, text
from outlast.logs.sessions.formats.blocks import add_reply_blocks, answer_blocks, tool_definitions
from outlast.logs.sessions.formats.claude_lines import (
    FORK,
    NEEDED,
    REPORTED,
    RESUMED,
    SPOKEN,
    LineTree,
    agent_files,
    contexts_in,
    preserved,
)
from outlast.logs.sessions.formats.claude_usage import settle, share_out_bill
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, LoggedCompaction, ModelCall, Transcript

_BOOKKEEPING = (
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request", "api-request-blob",
    "api-request-route", "api-request-shape", "atis-latch", "attachment", "bridge-session",
    "call-started", "cost-state", "custom-title", "file-history-delta", "file-history-snapshot",
    "last-prompt", "mode", "permission-mode", "pr-link", "progress", "queue-operation",
    "rate_limit_event", "result", "stream_event", "summary", "system", "tag", "tools-used",
    "worktree-state", *SPOKEN,
)  # fmt: skip
_ATTACHED_TEXT = ("content", "snippet", "planContent", "addedLines", "addedBlocks")
_CACHED_WITH = ("thinking", "output_config", "tool_choice", "speed")


def sniff(records: list[Record]) -> bool:
    return any(
        line.get("type") in SPOKEN and "content" in as_dict(line, "message") for line in records
    )


def read(source: LogFile) -> Iterator[Log]:
    contexts = contexts_in(source.records(NEEDED))
    main, log = contexts.pop(""), Log()
    is_agents_own = contexts and not main.responses
    lines = main.lines + (next(iter(contexts.values())).lines if is_agents_own else [])
    ids = (line.get("sessionId") or line.get("session_id") for line in reversed(lines))
    log.session = as_str(next(filter(None, ids), ""))
    if is_agents_own:
        trees = [(tree, main.lines) for tree in contexts.values()]
    else:
        log.other_files = agent_files(source.path, log.session)
        trees = [
            (main, []),
            *((tree, []) for name, tree in contexts.items() if not name.startswith(REPORTED)),
        ]
    seen: set[str] = set()
    log.main, *log.agents = [_Reader(tree, log, seen).read(beside) for tree, beside in trees]
    for file in log.other_files:
        _add_agent_file(log, file, seen)
    # A `progress` record may hold a sub-agent's only copy of a call, so those come last.
    for name, tree in contexts.items():
        if name.startswith(REPORTED) and not seen.issuperset(tree.responses.values()):
            log.agents.append(_Reader(tree, log, seen).read([]))
    share_out_bill(log, main.lines)
    yield log


def _add_agent_file(log: Log, file: Path, seen: set[str]) -> None:
    try:
        contexts = contexts_in((source := LogFile(file)).records(NEEDED))
    except InputError as error:
        log.faults.append(f"left out a sub-agent: {error}")
        return
    log.faults += source.faults
    for tree in contexts.values():
        transcript = _Reader(tree, log, seen).read(contexts[""].lines)
        if not FORK.match(file.name):
            log.agents.append(transcript)
            continue
        for call in transcript.billed:
            call.purpose = "summary" if "compact" in file.name else "side"
            insort(log.main.billed, call, key=lambda each: each.time or 0)


@dataclass
class _Reader:
    """Of one context."""

    tree: LineTree
    log: Log
    seen: set[str]
    """The responses of the log's other contexts."""
    transcript: Transcript = field(default_factory=Transcript)
    calls: dict[str, ModelCall] = field(default_factory=dict)
    messages: dict[str, list[Record]] = field(default_factory=dict)
    logged: dict[str, Record] = field(default_factory=dict)
    """Requests and their shapes, by their ids."""
    parameters: list[object] | None = None
    version: object = None

    def read(self, beside: list[Record]) -> Transcript:
        """`beside` are the file's lines that name no context, among them its requests."""
        lines, responses, transcript = self.tree.lines, self.tree.responses, self.transcript
        transcript.directory = next((as_str(line["cwd"]) for line in lines if line.get("cwd")), "")
        for line in beside:
            self._note(line, is_live=False)
        live = self.tree.live()
        # Parallel calls fork the tree, so a response is live if any of its lines is.
        live_ids = {name for at, name in responses.items() if at in live}
        asked, copied = None, False
        for at, line in enumerate(lines):
            if name := responses.get(at):
                if name not in self.calls and (name in live_ids or name not in self.seen):
                    if copied and name not in self.seen:
                        transcript.inherit()  # a forked sub-agent starts with its parent's lines
                    if self.tree.resumed or line.get("version") != self.version:
                        self._note_restart(at, line.get("version"))
                    self._open(name, line, asked, is_live=name in live_ids)
                    asked, copied = None, name in self.seen
                if call := self.calls.get(name):
                    self.messages[name].append(message := line["message"])
                    add_reply_blocks(transcript, call, message.get("content"), self.log)
            elif line.get("type") == "user":
                said = answer_blocks(transcript, as_dict(line, "message").get("content"))
                asked = line.get("timestamp")
                if said and at in live:
                    _add_user_line(transcript, line, said)
            elif at in live and line.get("subtype") == "compact_boundary":
                head = preserved(line).get("headUuid") or "-"
                start = next((n for n in range(at) if lines[n].get("uuid") == head), at)
                kept = live_ids.intersection(map(responses.get, range(start, at)))
                automatic = as_dict(line, "compactMetadata").get("trigger") == "auto"
                transcript.compact(LoggedCompaction("", len(kept), automatic))
            else:
                self._note(line, is_live=at in live)
        if copied:
            transcript.inherit()
        extra = {call: settle(call, self.messages[name]) for name, call in self.calls.items()}
        transcript.billed = [each for call in transcript.billed for each in extra[call]]
        self.seen.update(self.calls)
        return transcript

    def _note_restart(self, at: int, version: object) -> None:
        resumed = self.tree.resumed
        if (resumed and resumed[0] <= at) or (version and self.version not in (None, version)):
            self.transcript.change("process")
            resumed[:] = [later for later in resumed if later > at]
        self.version = version or self.version

    def _open(self, name: str, line: Record, asked: object, *, is_live: bool) -> None:
        message = line["message"]
        request = self.logged.get(as_str(line.get("requestRef")), {}) if self.logged else {}
        time = as_time(request.get("timestamp") or asked or line.get("timestamp"))
        call = self.calls[name] = ModelCall(time, as_str(message.get("model")))
        call.id, self.messages[name] = as_str(message.get("id") or line.get("requestId")), []
        if not is_live:
            self.transcript.bill(call, "abandoned")
            return
        if request and (
            shape := as_dict(self.logged.get(as_str(request.get("shapeHash"))), "shape")
        ):
            system = [text(block) for block in objects(shape.get("system"))]
            self.transcript.describe(system, tool_definitions(shape.get("tools")))
        if request:
            parameters = [*map(as_dict(request, "params").get, _CACHED_WITH)]
            if self.parameters not in (None, parameters):
                self.transcript.change("parameters")
            self.parameters = parameters
        self.transcript.reply(call)

    def _note(self, line: Record, *, is_live: bool) -> None:
        kind = as_str(line.get("type"))
        if kind == "attachment" and is_live:
            self._attach(line, as_dict(line, "attachment"))
        elif kind in ("api-request", "api-request-shape"):
            self.logged[as_str(line.get("id") or line.get("shapeHash"))] = line
        elif is_live and line.get("subtype") == "microcompact_boundary":
            self.transcript.change("history")
            self.log.warnings.append(
                "Claude Code cleared old tool results. The scenario keeps them."
            )
        elif kind in ("custom-title", "ai-title"):
            self.log.title = as_str(line.get("customTitle") or line.get("aiTitle"))
        elif kind not in _BOOKKEEPING:
            self.log.unknown[kind] += 1

    def _attach(self, line: Record, attachment: Record) -> None:
        kind, transcript = as_str(attachment.get("type")), self.transcript
        sent = text([part.get("content") for part in objects(line.get("rendered"))])
        if kind == "prompt_snapshot" and not transcript.billed:
            transcript.system = [text(attachment.get("systemPrompt"))]
            transcript.definitions = tool_definitions(attachment.get("tools"))
        elif kind == "hook_success" and attachment.get("hookName") == RESUMED:
            transcript.change("process")
            transcript.inject(sent)
        elif kind == "queued_command":
            from_user = attachment.get("commandMode") in (None, "prompt")
            (transcript.user if from_user else transcript.inject)(
                sent or text(attachment.get("prompt"))
            )
        elif "rendered" in line:
            transcript.inject(sent)
        elif not kind.startswith("hook_") or kind == "hook_additional_context":
            # Files and memories hold their text one or two levels down.
            holders = (as_dict(attachment, "content", "file"), as_dict(attachment, "content"))
            holder = next(filter(None, holders), attachment)
            transcript.inject(text([text(holder.get(key)) for key in _ATTACHED_TEXT]))


def _add_user_line(transcript: Transcript, line: Record, said: str) -> None:
    if line.get("isCompactSummary"):
        last = transcript.events[-1] if transcript.events else None
        if isinstance(last, LoggedCompaction):
            last.text = said
        else:
            transcript.compact(LoggedCompaction(said))
    elif line.get("isMeta") or re.fullmatch(r"(?s)<system-reminder>.*</system-reminder>\s*", said):
        transcript.inject(said)
    else:
        transcript.user(said)
