"""Sorts Claude Code's log lines into contexts, and finds the live branch of each.

A context is the main conversation or a sub-agent's. Its lines form a tree, because a user can go
back and continue from an earlier message.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypedDict, cast

from outlast.errors import InputError
from outlast.io.read.fields import Record, as_dict, as_str
from outlast.logs.sessions.formats.claude_responses import ResponseNames, prompt_of
from outlast.logs.sessions.records import LogFile, live_branch

MESSAGE_TYPES = ("user", "assistant")
PROGRESS_PREFIX = "progress of "
"""The start of the name of a context that is known from `progress` records alone."""
RESUME_HOOK = "SessionStart:resume"
"""The name of a hook, which is the only trace that resuming a session leaves."""
# These requests fork the main context, which their files do not hold.
FORK_FILE = re.compile(r"agent-a(compact|prompt_suggestion|side_question)")


def _keys(names: str, **typed: Any) -> Any:
    """Builds a TypedDict of optional keys, so that the JSON decoder can skip all other keys."""
    return cast(Any, TypedDict)("Keys", dict.fromkeys(names.split(), Any) | typed, total=False)


_USAGE = _keys(
    """input_tokens cache_read_input_tokens cache_creation_input_tokens cache_creation output_tokens
    output_tokens_details service_tier speed inference_geo iterations"""
)
_MESSAGE = _keys("id model content stop_reason diagnostics", usage=_USAGE)
# Most of a file is second copies, in `toolUseResult` and in `progress` records.
NEEDED_KEYS = _keys(
    """type subtype uuid parentUuid logicalParentUuid timestamp cwd sessionId session_id
    isSidechain agentId parent_tool_use_id parentToolUseID isMeta isCompactSummary compactMetadata
    attachment rendered requestId requestRef id shapeHash shape params customTitle aiTitle
    modelUsage startTime hasUnknownModelCost version""",
    message=_MESSAGE,
    data=_keys(
        "agentId hookName", message=_keys("type uuid timestamp requestId", message=_MESSAGE)
    ),
)


def agent_files(path: Path, session: str) -> list[Path]:
    """Returns the files of the sub-agents of the session that is logged at `path`."""
    nested = path.parent / path.name.partition(".jsonl")[0] / "subagents"
    beside = _agents_by_session(path.parent.absolute(), path.parent.stat().st_mtime_ns)
    files = {file.absolute() for file in nested.rglob("agent-*.jsonl*")}
    return sorted({*files, *beside.get(session, ())} - {path.absolute()})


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


def preserved_segment(boundary: Record) -> Record:
    """Returns the record of which lines a compaction kept."""
    return as_dict(boundary, "compactMetadata", "preservedSegment")


@dataclass(slots=True)
class LineTree:
    """The lines of one context, each with its place in the tree."""

    names: ResponseNames
    lines: list[Record] = field(default_factory=list)
    uuids: list[str] = field(default_factory=list)
    """The id of each line."""
    responses: dict[int, str] = field(default_factory=dict)
    """The name of the response that a line is part of, by the line's position."""
    resumed: list[int] = field(default_factory=list)
    """The positions before which the session was resumed."""
    bills: list[tuple[object, Record]] = field(default_factory=list)
    """Each line that holds Claude Code's own running bill, after the latest timestamp by then."""
    _timestamp: object = None
    _parents: list[int | None] = field(default_factory=list)
    _positions: dict[str, int | None] = field(default_factory=dict)
    _previous: int | None = None
    _kept_tail: str = ""
    _run_of_replies: list[int] = field(default_factory=list)
    """The positions of the assistant's lines since the last user line."""
    _run_has_usage: bool = False

    def link(self, line: Record, uuid: str) -> None:
        """Links a `progress` line into the tree without storing it, since these are so common."""
        parent_uuid = line.get("parentUuid") or line.get("logicalParentUuid")
        parent = self._positions.get(parent_uuid) if type(parent_uuid) is str else None
        self._positions[uuid] = self._previous = self._previous if parent is None else parent

    def add(self, line: Record, uuid: str, kind: object) -> None:
        """Stores a line under its parent, or under the line before if the parent is unknown."""
        parent_uuid = line.get("parentUuid") or line.get("logicalParentUuid")
        parent = self._positions.get(parent_uuid) if type(parent_uuid) is str else None
        is_summary = kind == "user" and line.get("isCompactSummary")
        restarts = kind == "user" and not is_summary and line.get("parentUuid", "") is None
        if parent is None and not restarts:
            parent = self._previous
        position = len(self.lines)
        self.lines.append(line)
        self.uuids.append(uuid)
        self._parents.append(parent)
        self._timestamp = line.get("timestamp") or self._timestamp
        if "modelUsage" in line:
            self.bills.append((self._timestamp, line))
        self._positions[uuid] = position
        if uuid or kind in MESSAGE_TYPES:
            self._previous = position
        if kind == "user":
            self._run_of_replies = []
            self._run_has_usage = False
        if kind == "assistant" and type(message := line.get("message")) is dict:
            if message.get("model") != "<synthetic>":
                self._add_to_response(line, position)
        elif line.get("subtype") == "compact_boundary":
            self._kept_tail = as_str(preserved_segment(line).get("tailUuid"))
        elif is_summary and self._kept_tail:
            self._positions[self._kept_tail] = position  # Later lines follow the summary too.

    def _add_to_response(self, line: Record, position: int) -> None:
        run, prompt = self._run_of_replies, prompt_of(line)
        previous = self.responses[run[-1]] if self._run_has_usage else None
        name = self.responses[position] = self.names.name(line, prompt, previous)
        if run and not self._run_has_usage:
            # A gateway may send its usage last, so the lines before it had only their id to go by.
            for earlier in run:
                if self.lines[earlier]["message"].get("id", earlier) == line["message"].get("id"):
                    self.responses[earlier] = name
        run.append(position)
        if prompt:
            self._run_has_usage = True

    def take_lines(self) -> Iterator[Record]:
        """Yields the lines, and removes each from the tree.

        Freeing a line while it is in the processor's cache is much quicker than freeing it later.
        """
        self.lines.reverse()
        while self.lines:
            yield self.lines.pop()

    def live(self) -> set[int]:
        """Returns the positions of the lines that lead to the last response."""
        return live_branch(self._parents, next(reversed(self.responses), None))


def split_into_contexts(lines: Iterable[Record], names: ResponseNames) -> dict[str, LineTree]:
    """Returns the main context under the key "", and each sub-agent's context under its id."""
    contexts: defaultdict[str, LineTree] = defaultdict(lambda: LineTree(names))
    contexts[""] = LineTree(names)
    owners: dict[str, str] = {}
    for line in lines:
        if type(uuid := line.get("uuid")) is not str:
            uuid = ""
        elif uuid in owners and uuid:
            continue  # Resuming a session can write its lines again.
        if line.get("isSidechain"):
            parent = line.get("parentUuid") or line.get("logicalParentUuid")
            owner = str(line.get("agentId") or owners.get(as_str(parent)) or uuid or "side")
        else:
            owner = str(line["parent_tool_use_id"]) if line.get("parent_tool_use_id") else ""
        owners[uuid] = owner
        if (kind := line.get("type")) != "progress":
            contexts[owner].add(line, uuid, kind)
            continue
        contexts[owner].link(line, uuid)
        if type(data := line.get("data")) is not dict:
            continue
        if data.get("hookName") == RESUME_HOOK:
            contexts[owner].resumed.append(len(contexts[owner].lines))
        if "message" in data and (agent_line := as_dict(data, "message")):
            agent = data.get("agentId") or line.get("parentToolUseID")
            contexts[f"{PROGRESS_PREFIX}{agent}"].add(
                agent_line, as_str(agent_line.get("uuid")), agent_line.get("type")
            )
    return contexts
