"""Sorts Claude Code's log lines into contexts, and finds the live branch of each.

A context is the main conversation or a sub-agent's. Its lines form a tree, because a user can go
back and continue from an earlier message.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str
from outlast.logs.sessions.formats.claude_records import ClaudeLine, ClaudeMessage
from outlast.logs.sessions.formats.claude_responses import ResponseNames, prompt_counts
from outlast.logs.sessions.records import LogFile, live_branch

MESSAGE_TYPES = ("user", "assistant")
PROGRESS_PREFIX = "progress of "
"""The start of the name of a context that is known from `progress` records alone."""
RESUME_HOOK = "SessionStart:resume"
"""The name of a hook, which is the only trace that resuming a session leaves."""
# These requests fork the main context, which their files do not hold.
FORK_FILE = re.compile(r"agent-a(compact|prompt_suggestion|side_question)")


def subagent_folder(path: Path) -> Path | None:
    """Returns the folder for the sub-agents of the session that is logged at `path`, if any."""
    folder = Path(path.parent, path.name.partition(".jsonl")[0], "subagents")
    return folder.absolute() if folder.is_dir() else None


def agent_files(path: Path, session: str, folder: Path | None) -> list[Path]:
    """Returns the files of a session's sub-agents, from beside its log and from their `folder`."""
    path = path.absolute()
    beside = _agents_by_session(path.parent, path.parent.stat().st_mtime_ns).get(session, ())
    nested = folder.rglob("agent-*.jsonl*") if folder else ()
    return sorted({*nested, *beside} - {path})


@lru_cache(maxsize=64)
def _agents_by_session(folder: Path, modified_ns: int) -> dict[str, list[Path]]:
    """Lists a folder's sub-agent files by session. Older versions put them beside the sessions.

    `modified_ns` is only part of the cache key, so that a changed folder is listed again.
    """
    files = defaultdict(list)
    for file in folder.glob("agent-*.jsonl*"):
        with suppress(InputError):
            for line in LogFile(file).head(1):
                if line.get("isSidechain") and line.get("sessionId"):
                    files[as_str(line["sessionId"])].append(file)
    return files


def preserved_segment(boundary: ClaudeLine) -> Record:
    """Returns the record of which lines a compaction kept."""
    return as_dict(boundary.compact_metadata, "preservedSegment")


@dataclass(slots=True)
class LineTree:
    """The lines of one context, each with its place in the tree."""

    names: ResponseNames
    lines: list[ClaudeLine] = field(default_factory=list)
    uuids: list[str] = field(default_factory=list)
    """The id of each line."""
    responses: dict[int, str] = field(default_factory=dict)
    """The name of the response that a line is part of, by the line's position."""
    resumed: list[int] = field(default_factory=list)
    """The positions before which the session was resumed."""
    bills: list[tuple[object, ClaudeLine]] = field(default_factory=list)
    """Each line that holds Claude Code's own running bill, after the latest timestamp by then."""
    _timestamp: object = None
    _parents: list[int | None] = field(default_factory=list)
    _positions: dict[str | None, int | None] = field(default_factory=dict)
    _previous: int | None = None
    _kept_tail: str = ""
    _open_response: str | None = None
    """The response of the last line, if usage has been logged since the last user line."""
    _awaiting_usage: list[tuple[int, str]] = field(default_factory=list)
    """The position and message id of each line between the last user line and that usage."""

    def link(self, line: ClaudeLine) -> None:
        """Links a `progress` line into the tree without storing it, since these are so common."""
        parent = self._positions.get(line.parent_uuid or line.logical_parent_uuid)
        if parent is not None:
            self._previous = parent
        self._positions[line.uuid] = self._previous

    def add(self, line: ClaudeLine) -> None:
        """Stores a line under its parent, or under the line before if the parent is unknown."""
        kind, position = line.type, len(self.lines)
        parent = self._positions.get(line.parent_uuid or line.logical_parent_uuid)
        if parent is None and not _starts_afresh(line):
            parent = self._previous
        self.lines.append(line)
        self.uuids.append(line.uuid)
        self._parents.append(parent)
        self._positions[line.uuid] = position
        if line.uuid or kind in MESSAGE_TYPES:
            self._previous = position
        self._timestamp = line.timestamp or self._timestamp
        if line.model_usage is not None:
            self.bills.append((self._timestamp, line))
        if kind == "assistant":
            if line.message is not None and line.message.model != "<synthetic>":
                self._add_to_response(line.message, line.request_id, position)
        elif kind == "user":
            self._open_response = None
            self._awaiting_usage.clear()
            if line.is_compact_summary and self._kept_tail:
                self._positions[self._kept_tail] = position  # Later lines follow the summary too.
        elif line.subtype == "compact_boundary":
            self._kept_tail = as_str(preserved_segment(line).get("tailUuid"))

    def _add_to_response(
        self, message: ClaudeMessage, request_id: str | None, position: int
    ) -> None:
        prompt = prompt_counts(message.usage)
        name = self.names.name(message.id or request_id, prompt, self._open_response)
        self.responses[position] = name
        if not self._open_response:
            # A gateway may send its usage last, so the lines before it had only their id to go by.
            for earlier, message_id in self._awaiting_usage:
                if message_id == message.id:
                    self.responses[earlier] = name
        if prompt or self._open_response:
            self._open_response = name
        elif message.id:
            self._awaiting_usage.append((position, message.id))

    def take_lines(self) -> Iterator[ClaudeLine]:
        """Yields the lines, and removes each from the tree.

        Freeing a line while it is in the processor's cache is much quicker than freeing it later.
        """
        self.lines.reverse()
        while self.lines:
            yield self.lines.pop()

    def live(self) -> set[int]:
        """Returns the positions of the lines that lead to the last response."""
        return live_branch(self._parents, next(reversed(self.responses), None))


def _starts_afresh(line: ClaudeLine) -> bool:
    return line.type == "user" and line.parent_uuid is None and not line.is_compact_summary


def split_into_contexts(source: LogFile, names: ResponseNames) -> dict[str, LineTree]:
    """Returns the main context under the key "", and each sub-agent's context under its id."""
    contexts: defaultdict[str, LineTree] = defaultdict(lambda: LineTree(names))
    contexts[""] = LineTree(names)
    owners: dict[str, str] = {}
    for line in source.records_as(ClaudeLine):
        uuid = line.uuid
        if uuid in owners and uuid:
            continue  # Resuming a session can write its lines again.
        if line.is_sidechain:
            parent = line.parent_uuid or line.logical_parent_uuid or ""
            owner = line.agent_id or owners.get(parent) or uuid or "side"
        else:
            owner = line.stream_agent_id or ""
        owners[uuid] = owner
        tree = contexts[owner]
        if line.type != "progress":
            tree.add(line)
            continue
        tree.link(line)
        if (progress := line.progress) is None:
            continue
        if progress.hook_name == RESUME_HOOK:
            tree.resumed.append(len(tree.lines))
        if progress.line is not None:
            agent = progress.agent_id or line.parent_tool_use_id
            contexts[f"{PROGRESS_PREFIX}{agent}"].add(progress.line)
    return contexts
