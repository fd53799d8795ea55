"""Reads Claude Code's session logs.

A log is JSON Lines. Each line names its parent, so the lines form a tree, and the branch that leads
to the last response is the live one. One response is spread over several lines. Sub-agents are
logged in the same file or in files of their own.
"""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.paths import env_path
from outlast.logs.sessions.fields import as_time, count, text
from outlast.logs.sessions.formats.blocks import add_reply_blocks, answer_blocks, tool_definitions
from outlast.logs.sessions.formats.claude_lines import (
    FORK_FILE,
    MESSAGE_TYPES,
    NEEDED_KEYS,
    PROGRESS_PREFIX,
    RESUME_HOOK,
    LineTree,
    agent_files,
    preserved_segment,
    split_into_contexts,
)
from outlast.logs.sessions.formats.claude_responses import ResponseNames
from outlast.logs.sessions.formats.claude_side_calls import (
    add_side_file,
    estimate_compactions,
    side_files,
)
from outlast.logs.sessions.formats.claude_usage import apply_usage, share_out_bill
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    is_reminder,
)

_BOOKKEEPING = (
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request", "api-request-blob",
    "api-request-route", "api-request-shape", "atis-latch", "attachment", "bridge-session",
    "call-started", "cost-state", "custom-title", "file-history-delta", "file-history-snapshot",
    "last-prompt", "mode", "permission-mode", "pr-link", "progress", "queue-operation",
    "rate_limit_event", "result", "stream_event", "summary", "system", "tag", "tools-used",
    "worktree-state", *MESSAGE_TYPES,
)  # fmt: skip
# A log may open with many such lines, and trying every other format on them is slow.
_OPENING_TYPES = ("file-history-snapshot", "last-prompt", "permission-mode", "queue-operation")
_ATTACHED_TEXT = ("content", "snippet", "planContent", "addedLines", "addedBlocks")
# Claude Code writes messages that start like this itself, without marking them as its own.
_NOT_THE_USERS_WORDS = (
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification>",
    "[Request interrupted by user",
)
_CACHE_KEY_PARAMETERS = ("thinking", "output_config", "tool_choice", "speed")


def usual_folders() -> dict[Path, str]:
    """Return each folder in which Claude Code keeps its logs, with their glob pattern."""
    override = env_path("CLAUDE_CONFIG_DIR")
    config = env_path("XDG_CONFIG_HOME") or Path.home() / ".config"
    homes = [override] if override else [Path.home() / ".claude", config / "claude"]
    return {home / "projects": "**/*.jsonl*" for home in homes}


def sniff(records: list[Record]) -> bool:
    return any(
        line.get("type") in _OPENING_TYPES
        or (line.get("type") == "progress" and "toolUseID" in line)
        or (line.get("type") in MESSAGE_TYPES and "content" in as_dict(line, "message"))
        for line in records
    )


def read(source: LogFile) -> Iterator[Log]:
    """Yields the file's session, with its sub-agents."""
    names = ResponseNames()
    contexts = split_into_contexts(source.records(NEEDED_KEYS), names)
    log = Log()
    main = contexts.pop("")
    is_subagent_log = contexts and not main.responses
    log.session = _last_session_id(
        main.lines + (next(iter(contexts.values())).lines if is_subagent_log else [])
    )
    if is_subagent_log:
        log.is_subagent = True
        trees = [(tree, main.lines) for tree in contexts.values()]
    else:
        log.other_files = agent_files(source.path, log.session)
        trees = [
            (main, []),
            *(
                (tree, [])
                for name, tree in contexts.items()
                if not name.startswith(PROGRESS_PREFIX)
            ),
        ]
    seen: set[str] = set()
    log.main, *log.agents = [
        _ContextReader(tree, log, seen).read(shared_lines) for tree, shared_lines in trees
    ]
    for file in log.other_files:
        _add_agent_file(log, file, seen, names)
    # A `progress` record may hold a sub-agent's only copy of a call, so those come last.
    for name, tree in contexts.items():
        if name.startswith(PROGRESS_PREFIX) and not seen.issuperset(tree.responses.values()):
            log.agents.append(_ContextReader(tree, log, seen).read([]))
    for file in side_files(source.path):
        log.other_files.append(file)
        add_side_file(log, file)
    share_out_bill(log, main.bills)
    estimate_compactions(log)
    yield log


def _last_session_id(lines: list[Record]) -> str:
    ids = (line.get("sessionId") or line.get("session_id") for line in reversed(lines))
    return as_str(next(filter(None, ids), ""))


def _add_agent_file(log: Log, file: Path, seen: set[str], names: ResponseNames) -> None:
    """Adds the calls in a sub-agent's file to the log, or notes why they are left out."""
    try:
        source = LogFile(file)
        contexts = split_into_contexts(source.records(NEEDED_KEYS), names)
    except InputError as error:
        log.faults.append(f"left out a sub-agent: {error}")
        return
    log.faults += source.faults
    shared_lines = contexts[""].lines.copy()
    for tree in contexts.values():
        transcript = _ContextReader(tree, log, seen).read(shared_lines)
        if not FORK_FILE.match(file.name):
            log.agents.append(transcript)
            continue
        for call in transcript.billed:
            call.purpose = "summary" if "compact" in file.name else "side"
            insort(log.main.billed, call, key=lambda billed: billed.time or 0)


@dataclass
class _ContextReader:
    """Builds the transcript of one context from its lines, which it takes out of the tree."""

    tree: LineTree
    log: Log
    seen: set[str]
    """The ids of the responses in the log's other contexts."""
    transcript: Transcript = field(default_factory=Transcript)
    calls: dict[str, ModelCall] = field(default_factory=dict)
    messages: dict[str, list[Record]] = field(default_factory=dict)
    """The messages of each response whose last line is yet to come."""
    logged: dict[str, Record] = field(default_factory=dict)
    """The logged requests and their shapes (system prompt and tools), by id."""
    parameters: list[object] | None = None
    version: object = None

    def read(self, shared_lines: list[Record]) -> Transcript:
        """Returns the transcript. `shared_lines` name no context, and include the requests."""
        lines, responses, transcript = self.tree.lines, self.tree.responses, self.transcript
        transcript.directory = next((as_str(line["cwd"]) for line in lines if line.get("cwd")), "")
        for line in shared_lines:
            self._read_other_line(line, is_live=False)
        live = self.tree.live()
        # Parallel calls fork the tree, so a response is live if any of its lines is.
        live_ids = {response_id for position, response_id in responses.items() if position in live}
        last_positions = {response_id: position for position, response_id in responses.items()}
        billed_for: dict[ModelCall, list[ModelCall]] = {}
        request_time = None
        is_copied = False
        for position, line in enumerate(self.tree.take_lines()):
            if response_id := responses.get(position):
                if response_id not in self.calls and (
                    response_id in live_ids or response_id not in self.seen
                ):
                    if is_copied and response_id not in self.seen:
                        transcript.inherit()  # A fork starts with its parent's lines.
                    if self.tree.resumed or line.get("version") != self.version:
                        self._note_restart(position, line.get("version"))
                    self._start_call(
                        response_id, line, request_time, is_live=response_id in live_ids
                    )
                    request_time = None
                    is_copied = response_id in self.seen
                if call := self.calls.get(response_id):
                    self.messages[response_id].append(message := line["message"])
                    add_reply_blocks(transcript, call, message.get("content"), self.log)
                    if position == last_positions[response_id]:
                        billed_for[call] = apply_usage(call, self.messages.pop(response_id))
            elif line.get("type") == "user":
                user_text = answer_blocks(transcript, as_dict(line, "message").get("content"))
                request_time = line.get("timestamp")
                if user_text and position in live:
                    _add_user_line(transcript, line, user_text)
            elif position in live and line.get("subtype") == "compact_boundary":
                self._add_compaction(line, position, live_ids)
            else:
                self._read_other_line(line, is_live=position in live)
        if is_copied:
            transcript.inherit()
        transcript.billed = [billed for call in transcript.billed for billed in billed_for[call]]
        self.seen.update(self.calls)
        self.log.version = self.log.version or as_str(self.version)
        return transcript

    def _add_compaction(self, line: Record, position: int, live_ids: set[str]) -> None:
        """Adds the compaction whose boundary is at this position. A later line has its summary."""
        uuids = self.tree.uuids
        first_kept_uuid = preserved_segment(line).get("headUuid") or "-"
        start = next((n for n in range(position) if uuids[n] == first_kept_uuid), position)
        kept = live_ids.intersection(map(self.tree.responses.get, range(start, position)))
        metadata = as_dict(line, "compactMetadata")
        compaction = LoggedCompaction("", len(kept), metadata.get("trigger") == "auto")
        compaction.time = as_time(line.get("timestamp"))
        compaction.tokens_before = count(metadata.get("preTokens")) or 0
        self.transcript.compact(compaction)

    def _note_restart(self, position: int, version: object) -> None:
        """Notes a new process if the session was resumed, or the version changed, by this line."""
        resumed = self.tree.resumed
        if (resumed and resumed[0] <= position) or (
            version and self.version not in (None, version)
        ):
            self.transcript.change("process")
            resumed[:] = [later for later in resumed if later > position]
        self.version = version or self.version

    def _start_call(
        self, response_id: str, line: Record, request_time: object, *, is_live: bool
    ) -> None:
        """Starts the call for a response, given its first line and when it was requested."""
        message = line["message"]
        request = self.logged.get(as_str(line.get("requestRef")), {}) if self.logged else {}
        time = as_time(request.get("timestamp") or request_time or line.get("timestamp"))
        call = self.calls[response_id] = ModelCall(time, as_str(message.get("model")))
        call.id = as_str(message.get("id") or line.get("requestId"))
        self.messages[response_id] = []
        if not is_live:
            self.transcript.bill(call, "abandoned")
            return
        if request:
            shape = as_dict(self.logged.get(as_str(request.get("shapeHash"))), "shape")
            if shape:
                system = [text(block) for block in objects(shape.get("system"))]
                self.transcript.describe(system, tool_definitions(shape.get("tools")))
            parameters = [*map(as_dict(request, "params").get, _CACHE_KEY_PARAMETERS)]
            if self.parameters not in (None, parameters):
                self.transcript.change("parameters")
            self.parameters = parameters
        self.transcript.reply(call)

    def _read_other_line(self, line: Record, *, is_live: bool) -> None:
        """Handles a line that is neither a message nor a compaction."""
        kind = as_str(line.get("type"))
        if kind == "attachment" and is_live:
            self._add_attachment(line, as_dict(line, "attachment"))
        elif kind in ("api-request", "api-request-shape"):
            self.logged[as_str(line.get("id") or line.get("shapeHash"))] = line
        elif is_live and line.get("subtype") == "microcompact_boundary":
            self.transcript.change("results")
            self.log.warnings.append(
                "Claude Code cleared old tool results. The scenario keeps them."
            )
        elif kind in ("custom-title", "ai-title"):
            self.log.title = as_str(line.get("customTitle") or line.get("aiTitle"))
        elif kind not in _BOOKKEEPING:
            self.log.unknown[kind] += 1

    def _add_attachment(self, line: Record, attachment: Record) -> None:
        """Adds an attachment, which is text that Claude Code itself put in the prompt."""
        kind, transcript = as_str(attachment.get("type")), self.transcript
        sent = text([part.get("content") for part in objects(line.get("rendered"))])
        if kind == "prompt_snapshot" and not transcript.billed:
            transcript.system = [text(attachment.get("systemPrompt"))]
            transcript.definitions = tool_definitions(attachment.get("tools"))
        elif kind == "hook_success" and attachment.get("hookName") == RESUME_HOOK:
            transcript.change("process")
            transcript.inject(sent)
        elif kind == "queued_command":
            from_user = attachment.get("commandMode") in (None, "prompt")
            add = transcript.user if from_user else transcript.inject
            add(sent or text(attachment.get("prompt")))
        elif "rendered" in line:
            transcript.inject(sent)
        elif not kind.startswith("hook_") or kind == "hook_additional_context":
            # Files and memories hold their text one or two levels down.
            content = as_dict(attachment, "content")
            holder = as_dict(content, "file") or content or attachment
            transcript.inject(text([text(holder.get(key)) for key in _ATTACHED_TEXT]))


def _add_user_line(transcript: Transcript, line: Record, user_text: str) -> None:
    """Adds a user line as a compaction's summary, as injected text or as a user message."""
    if line.get("isCompactSummary"):
        last = transcript.events[-1] if transcript.events else None
        if isinstance(last, LoggedCompaction):
            last.text = user_text
        else:
            transcript.compact(LoggedCompaction(user_text))
    elif line.get("isMeta") or is_reminder(user_text):
        transcript.inject(user_text)
    else:
        transcript.user(user_text, injected=user_text.startswith(_NOT_THE_USERS_WORDS))
