"""Reads Claude Code's session logs.

A log is JSON Lines. Each line names its parent, so the lines form a tree, and the branch that leads
to the last response is the live one. One response is spread over several lines. Sub-agents are
logged in the same file or in files of their own.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import UNSET

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.paths import env_path
from outlast.logs.sessions.fields import as_time, count, text
from outlast.logs.sessions.formats.blocks import add_reply_blocks, answer_blocks, tool_definitions
from outlast.logs.sessions.formats.claude_lines import (
    FORK_FILE,
    MESSAGE_TYPES,
    PROGRESS_PREFIX,
    RESUME_HOOK,
    LineTree,
    agent_files,
    preserved_segment,
    split_into_contexts,
    subagent_folder,
)
from outlast.logs.sessions.formats.claude_records import ClaudeLine, ClaudeMessage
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
    """Returns each folder in which Claude Code keeps its logs, with their glob pattern."""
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
    yield _read_session(source)


def _read_session(source: LogFile) -> Log:
    names = ResponseNames()
    contexts = split_into_contexts(source, names)
    main = contexts.pop("")
    folder = subagent_folder(source.path)
    log = Log(is_subagent=bool(contexts) and not main.responses)
    seen: set[str] = set()
    if log.is_subagent:
        log.session = _last_session_id(main.lines + next(iter(contexts.values())).lines)
        trees, shared_lines = [*contexts.values()], main.lines
    else:
        log.session = _last_session_id(main.lines)
        log.other_files = agent_files(source.path, log.session, folder)
        agents = [tree for name, tree in contexts.items() if not name.startswith(PROGRESS_PREFIX)]
        trees, shared_lines = [main, *agents], []
    log.main, *log.agents = [_ContextReader(tree, log, seen).read(shared_lines) for tree in trees]
    for file in log.other_files:
        _add_agent_file(log, file, seen, names)
    # A `progress` record may hold a sub-agent's only copy of a call, so those come last.
    for name, tree in contexts.items():
        if name.startswith(PROGRESS_PREFIX) and not seen.issuperset(tree.responses.values()):
            log.agents.append(_ContextReader(tree, log, seen).read([]))
    for file in side_files(folder) if folder else ():
        log.other_files.append(file)
        add_side_file(log, file)
    share_out_bill(log, main.bills)
    estimate_compactions(log)
    return log


def _last_session_id(lines: list[ClaudeLine]) -> str:
    ids = (line.session_id or line.stream_session_id for line in reversed(lines))
    return next(filter(None, ids), "")


def _add_agent_file(log: Log, file: Path, seen: set[str], names: ResponseNames) -> None:
    """Adds the calls in a sub-agent's file to the log, or notes why they are left out."""
    try:
        source = LogFile(file)
        contexts = split_into_contexts(source, names)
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


@dataclass(slots=True)
class _ContextReader:
    """Builds the transcript of one context from its lines, which it takes out of the tree."""

    tree: LineTree
    log: Log
    seen: set[str]
    """The names of the responses in the log's other contexts."""
    transcript: Transcript = field(default_factory=Transcript)
    calls: dict[str, ModelCall] = field(default_factory=dict)
    """The call of each response, by its name."""
    logged: dict[str | None, ClaudeLine] = field(default_factory=dict)
    """The logged requests and their shapes (system prompt and tools), by id."""
    parameters: list[object] | None = None
    version: str | None = None
    request_time: object = None
    """The timestamp of the last user line that no response has answered yet."""
    is_copying: bool = False
    """Whether the last response is another context's too, as a fork starts with its parent's."""

    def read(self, shared_lines: list[ClaudeLine]) -> Transcript:
        """Returns the transcript. `shared_lines` name no context, and include the requests."""
        lines, responses, transcript = self.tree.lines, self.tree.responses, self.transcript
        transcript.directory = next((line.cwd for line in lines if line.cwd), "")
        for line in shared_lines:
            self._read_other_line(line, is_live=False)
        live = self.tree.live()
        # Parallel calls fork the tree, so a response is live if any of its lines is.
        live_names = {name for position, name in responses.items() if position in live}
        last_positions = {name: position for position, name in responses.items()}
        messages: defaultdict[str, list[ClaudeMessage]] = defaultdict(list)
        billed_for: dict[ModelCall, list[ModelCall]] = {}
        for position, line in enumerate(self.tree.take_lines()):
            message = line.message
            if message and (name := responses.get(position)):
                is_live = name in live_names
                call = self.calls.get(name) or self._start_call(name, line, position, is_live)
                if call is None:
                    continue
                add_reply_blocks(transcript, call, message.content, self.log)
                messages[name].append(message)
                if position == last_positions[name]:
                    billed_for[call] = apply_usage(call, messages.pop(name))
            elif line.type == "user":
                self.request_time = line.timestamp
                user_text = answer_blocks(transcript, message.content) if message else ""
                if user_text and position in live:
                    _add_user_line(transcript, line, user_text)
            elif line.subtype == "compact_boundary" and position in live:
                self._add_compaction(line, position, live_names)
            else:
                self._read_other_line(line, is_live=position in live)
        if self.is_copying:
            transcript.inherit()
        transcript.billed = [billed for call in transcript.billed for billed in billed_for[call]]
        self.seen.update(self.calls)
        self.log.version = self.log.version or self.version or ""
        return transcript

    def _add_compaction(self, boundary: ClaudeLine, position: int, live_names: set[str]) -> None:
        """Adds the compaction whose boundary is at this position. A later line has its summary."""
        uuids = self.tree.uuids
        first_kept_uuid = preserved_segment(boundary).get("headUuid") or "-"
        start = next((n for n in range(position) if uuids[n] == first_kept_uuid), position)
        kept = live_names.intersection(map(self.tree.responses.get, range(start, position)))
        metadata = as_dict(boundary.compact_metadata)
        compaction = LoggedCompaction("", len(kept), metadata.get("trigger") == "auto")
        compaction.time = as_time(boundary.timestamp)
        compaction.tokens_before = count(metadata.get("preTokens")) or 0
        self.transcript.compact(compaction)

    def _start_call(
        self, name: str, line: ClaudeLine, position: int, is_live: bool
    ) -> ModelCall | None:
        """Returns the call for a response's first line, or None if another context bills it."""
        is_copy = name in self.seen
        if is_copy and not is_live:
            return None
        if self.is_copying and not is_copy:
            self.transcript.inherit()
        self.is_copying = is_copy
        assert line.message
        if self.tree.resumed or line.version != self.version:
            self._note_restart(position, line.version)
        request = self.logged.get(line.request_ref)
        time = as_time((request and request.timestamp) or self.request_time or line.timestamp)
        self.request_time = None
        call = self.calls[name] = ModelCall(time, line.message.model or "")
        call.id = line.message.id or line.request_id or ""
        if not is_live:
            return self.transcript.bill(call, "abandoned")
        if request:
            self._note_request(request)
        return self.transcript.reply(call)

    def _note_restart(self, position: int, version: str | None) -> None:
        """Notes a new process if the session was resumed, or the version changed, by this line."""
        resumed = self.tree.resumed
        was_resumed = resumed and resumed[0] <= position
        if was_resumed or (version and self.version not in (None, version)):
            self.transcript.change("process")
            resumed[:] = [later for later in resumed if later > position]
        self.version = version or self.version

    def _note_request(self, request: ClaudeLine) -> None:
        """Notes the system prompt, the tools and the parameters of the next call."""
        shape_line = self.logged.get(request.shape_hash)
        if shape_line and (shape := as_dict(shape_line.shape)):
            system = [text(block) for block in objects(shape.get("system"))]
            self.transcript.describe(system, tool_definitions(shape.get("tools")))
        parameters = [*map(as_dict(request.params).get, _CACHE_KEY_PARAMETERS)]
        if self.parameters not in (None, parameters):
            self.transcript.change("parameters")
        self.parameters = parameters

    def _read_other_line(self, line: ClaudeLine, *, is_live: bool) -> None:
        """Handles a line that is neither a message nor a compaction."""
        kind = line.type
        if kind == "attachment" and is_live:
            _add_attachment(self.transcript, line)
        elif kind in ("api-request", "api-request-shape"):
            self.logged[line.id or line.shape_hash or ""] = line
        elif is_live and line.subtype == "microcompact_boundary":
            self.transcript.change("results")
            self.log.warnings.append(
                "Claude Code cleared old tool results. The scenario keeps them."
            )
        elif kind in ("custom-title", "ai-title"):
            self.log.title = line.custom_title or line.ai_title or ""
        elif kind not in _BOOKKEEPING:
            self.log.unknown[kind] += 1


def _add_attachment(transcript: Transcript, line: ClaudeLine) -> None:
    """Adds an attachment, which is text that Claude Code itself put in the prompt."""
    attachment = as_dict(line.attachment)
    kind = as_str(attachment.get("type"))
    sent = text([part.get("content") for part in objects(line.rendered)])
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
    elif line.rendered is not UNSET:
        transcript.inject(sent)
    elif not kind.startswith("hook_") or kind == "hook_additional_context":
        # Files and memories hold their text one or two levels down.
        content = as_dict(attachment, "content")
        holder = as_dict(content, "file") or content or attachment
        transcript.inject(text([text(holder.get(key)) for key in _ATTACHED_TEXT]))


def _add_user_line(transcript: Transcript, line: ClaudeLine, user_text: str) -> None:
    """Adds a user line as a compaction's summary, as injected text or as a user message."""
    if line.is_compact_summary:
        last = transcript.events[-1] if transcript.events else None
        if isinstance(last, LoggedCompaction):
            last.text = user_text
        else:
            transcript.compact(LoggedCompaction(user_text))
    elif line.is_meta or is_reminder(user_text):
        transcript.inject(user_text)
    else:
        transcript.user(user_text, injected=user_text.startswith(_NOT_THE_USERS_WORDS))
