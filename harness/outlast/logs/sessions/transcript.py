"""Defines the transcript that a log is read into: what a model was sent, and what it answered.

A `Log` is one session. It has a `Transcript` for each context, which lists user messages, model
calls and compactions in order. Readers build a transcript through its methods. A few sizes are
filled in later by the importer, when it fits the text to the logged token counts.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from outlast.llm.prompt.messages import compact_json, json_bytes
from outlast.llm.prompt.usage import Usage

if TYPE_CHECKING:
    from outlast.llm.traffic.exchange import Exchange


@dataclass(frozen=True)
class FileAccess:
    """What one tool call does to files."""

    read: str | None = None
    lines: str | None = None
    """A label for the part that is read, if not all."""
    edits: tuple[str, ...] = ()


_NO_ACCESS = FileAccess()
_NO_USAGE = Usage()
_REMINDERS_ALONE = re.compile(r"(?s)(?>\s*<system-reminder>.*?</system-reminder>)+\s*")


class ToolUse(Struct, eq=False, gc=False):
    """One tool call, with its result."""

    name: str
    arguments: Any
    """The arguments as an object, or as the text that the model wrote."""
    output: str = ""
    failed: bool = False
    appended: str = ""
    """What the agent added after the output, such as a reminder."""
    access: FileAccess = _NO_ACCESS
    server: str = ""
    """The tool's MCP server, where the log gives it apart from the name."""
    argument_length: int = 0
    """The length of the arguments as they were logged. It is worked out unless it is given."""
    _text: str | None = None

    def __post_init__(self) -> None:
        if not self.argument_length:
            given = self.arguments
            self.argument_length = len(given if type(given) is str else json_bytes(given))

    @property
    def argument_text(self) -> str:
        if self._text is None:
            given = self.arguments
            self._text = given if isinstance(given, str) else compact_json(given)
        return self._text

    @property
    def result(self) -> str:
        return self.output + self.appended


@dataclass(eq=False)
class UserMessage:
    """A message that starts a turn."""

    text: str
    injected: bool = False
    """Whether the agent's own code wrote it, as it does a system reminder."""


LoggedPurpose = Literal["step", "abandoned", "summary", "advisor", "ping", "side"]
"""Why a call was made. Every call is billed, but only a `step` is part of the conversation."""


class ModelCall(Struct, eq=False, gc=False):
    """One call to the model."""

    time: float | None = None
    """When the request was made, in seconds."""
    model: str = ""
    usage: Usage = _NO_USAGE
    """The logged token counts. `billed_cost` is any cost that the log records."""
    id: str = ""
    """The id that, together with the usage, identifies a copy of this call in another file."""
    purpose: LoggedPurpose = "step"
    tier: str = ""
    """The service tier, such as `fast` or `batch`. It is empty for the standard tier."""
    asked_tier: str = ""
    """The tier that a setting asked for, where the log does not say what was served."""
    region: str = ""
    """The region that the call had to stay in, which has a premium. It is usually empty."""
    finished: bool = True
    """False if the usage was logged before the reply ended."""
    miss_reason: str = ""
    """The reason that the API gave for a cache miss."""
    changed: tuple[str, ...] = ()
    """What the log shows to differ from the call before: system, tools, parameters, results,
    history, or process, if the agent was started again."""
    follows_compaction: bool = False
    text: str = ""
    calls: list[ToolUse] = msgspec.field(default_factory=list)
    reasoning: str = ""
    thought: bool = False
    """Whether the model reasoned. The log may hold none of that text, or only a digest."""
    reasoning_tokens: int | None = None
    """The importer's size for the reasoning, where `reasoning` holds only part of it."""

    @property
    def priced_tier(self) -> str:
        """The tier that served the call, or else the one that was asked for."""
        return self.tier or self.asked_tier

    def write(self, text: str) -> None:
        """Appends a paragraph to the reply's text."""
        self.text = paragraphs(self.text, text) if self.text else text

    def think(self, text: str) -> None:
        """Appends a paragraph to the reply's reasoning."""
        self.reasoning = paragraphs(self.reasoning, text) if self.reasoning else text
        self.thought = True


@dataclass(eq=False)
class LoggedCompaction:
    """A compaction: the agent replaced its history by `text` and the newest `kept` replies."""

    text: str
    kept: int = 0
    automatic: bool = False
    """Whether the log says that the agent, not the user, asked for it."""
    unseen_tokens: int = 0
    """The importer's size for what came with the summary and is not in the log."""
    time: float | None = None
    """When it ended, if the log says."""
    tokens_before: int = 0
    """The size of the history that it replaced, if the log says."""


@dataclass(frozen=True)
class EstimatedCompaction:
    """An estimate of the call that wrote a summary, for a log that does not record that call."""

    model: str
    tier: str
    region: str
    usage: Usage
    earliest: float
    latest: float
    """The call was made between these times."""
    previous_prompt: int
    """The prompt tokens of the call before it."""


TranscriptEvent = UserMessage | ModelCall | LoggedCompaction


@dataclass(eq=False)
class Transcript:
    """The conversation in one context window. Each sub-agent has a transcript of its own."""

    system: list[str] = field(default_factory=list)
    definitions: list[dict[str, Any]] = field(default_factory=list)
    """The tool definitions, if the log has them, in a scenario's form."""
    events: list[TranscriptEvent] = field(default_factory=list)
    billed: list[ModelCall] = field(default_factory=list)
    """Every call that was made with this context, in order, including those not in `events`."""
    directory: str = ""
    unseen_tokens: int = 0
    """The importer's size for the system prompt and tools, as far as the log lacks them."""
    unseen_history: int = 0
    """The importer's size for what was said before the log starts."""
    inherited: bool = False
    """Whether the transcript opens with history that was copied from another session."""
    _calls: dict[str, ToolUse] = field(default_factory=dict)
    _changes: dict[str, None] = field(default_factory=dict)
    _compacted: bool = False
    _described: dict[str, Any] = field(default_factory=dict)

    @property
    def replies(self) -> list[ModelCall]:
        return [event for event in self.events if isinstance(event, ModelCall)]

    @property
    def started(self) -> float | None:
        """The time of the first call that has one."""
        return next((call.time for call in self.billed if call.time), None)

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The tool definitions, followed by the bare name of each other tool that is called."""
        defined = {tool["name"] for tool in self.definitions}
        called = dict.fromkeys(call.name for reply in self.replies for call in reply.calls)
        return [*self.definitions, *({"name": name} for name in called if name not in defined)]

    def user(self, text: str, *, injected: bool = False) -> None:
        """Adds a message in the user's role, unless it is empty."""
        if text:
            self.events.append(UserMessage(text, injected or is_reminder(text)))

    def inject(self, text: str) -> None:
        """Adds text from the agent's own code. After a tool call, the text joins its result."""
        last = self.events[-1] if self.events else None
        if text and isinstance(last, ModelCall) and last.calls:
            last.calls[-1].appended += f"\n\n{text}"
        else:
            self.user(text, injected=True)

    def instruct(self, text: str) -> None:
        """Adds a system or developer message, to the system prompt if nothing precedes it."""
        if self.events:
            self.inject(text)
        elif text:
            self.system.append(text)

    def reply(self, reply: ModelCall) -> ModelCall:
        """Adds a call to the conversation, marks it with pending changes, and returns it."""
        self.events.append(reply)
        if not self.billed or self.billed[-1] is not reply:
            self.billed.append(reply)
        reply.changed = tuple(self._changes)
        reply.follows_compaction = self._compacted
        self._changes.clear()
        self._compacted = False
        return reply

    def bill(self, call: ModelCall, purpose: LoggedPurpose) -> ModelCall:
        """Adds a call that is billed but is no part of the conversation, and returns it."""
        call.purpose = purpose
        self.billed.append(call)
        return call

    def compact(self, compacted: LoggedCompaction) -> None:
        """Adds a compaction, which the next reply is marked as following."""
        self.events.append(compacted)
        self._compacted = True

    def change(self, what: str) -> None:
        """Notes a way in which the next call differs from the last. See `ModelCall.changed`."""
        if self.billed:
            self._changes[what] = None

    def describe(self, system: list[str], definitions: list[dict[str, Any]]) -> None:
        """Notes the system prompt and tools of the next call. A replay keeps the first ones."""
        for part, current in (("system", system), ("tools", definitions)):
            if current and self._described.setdefault(part, current) != current:
                self._described[part] = current
                self.change(part)
        if not self.billed:
            self.system = system or self.system
            self.definitions = definitions or self.definitions

    def call(self, reply: ModelCall, call_id: str, name: str, arguments: Any) -> ToolUse:
        """Adds a tool call to `reply` and returns it. `answer` supplies its result by `call_id`."""
        if not isinstance(arguments, (dict, str)):
            arguments = compact_json(arguments or {})
        call = self._calls[call_id] = ToolUse(name or "tool", arguments)
        reply.calls.append(call)
        return call

    def answer(self, call_id: str, output: str, failed: bool = False) -> bool:
        """Gives a tool call its result, and returns whether that call was waiting for one."""
        call = self._calls.pop(call_id, None)
        if call is not None:
            call.output, call.failed = output, failed
        return call is not None

    def name_server(self, call_id: str, server: str) -> None:
        """Notes the MCP server of a tool call that is waiting for its result."""
        if call := self._calls.get(call_id):
            call.server = server

    def inherit(self, through: ModelCall | None = None) -> None:
        """Collapses history that was copied from another session into one user message.

        Copied history is in the prompt, but its calls are not billed here. It ends with the call
        `through`, or by default takes in every event so far.
        """
        texts: list[str] = []
        later_events = self.events[self.events.index(through) + 1 :] if through else []
        later_calls = self.billed[self.billed.index(through) + 1 :] if through else []
        for event in self.events[: len(self.events) - len(later_events)]:
            if isinstance(event, LoggedCompaction):
                texts.clear()
            texts.append(event.text)
            for call in event.calls if isinstance(event, ModelCall) else ():
                texts += [call.name, call.argument_text, call.result]
        self.events = []
        self.billed = later_calls
        self.inherited = any(texts)
        self.user(paragraphs(*texts))
        self.events += later_events


@dataclass
class Log:
    """One session of one agent."""

    main: Transcript = field(default_factory=Transcript)
    agents: list[Transcript] = field(default_factory=list)
    """Sub-agents and side requests."""
    format: str = ""
    path: Path = Path()
    session: str = ""
    """The agent's id for the session. A sub-agent with a log of its own has its parent's id."""
    is_subagent: bool = False
    """Whether this is a sub-agent's own log, whose messages are therefore not the user's."""
    title: str = ""
    project_name: str = ""
    """The project's name, for a format that does not give the working directory."""
    version: str = ""
    """The version of the agent that wrote the log, if the log says."""
    provider: str = ""
    """The agent's name for the provider of the last reply, where its settings use that name."""
    context_limit: int | None = None
    other_files: list[Path] = field(default_factory=list)
    """The files that belong to this log, beside the one that was named."""
    repeated: int = 0
    """The number of entries that only repeat the text and usage of the response before."""
    unlogged_tokens: int = 0
    """Prompt tokens in the agent's own total that no logged call accounts for."""
    has_only_totals: bool = False
    """Whether the usage of each call is only an equal share of a total that the log gives."""
    exchanges: list["Exchange"] = field(default_factory=list)
    """The calls as requests, where a tracing tool has kept the messages of each."""
    estimates: list[EstimatedCompaction] = field(default_factory=list)
    """The calls that must have written summaries, but are not in the log."""
    unknown: Counter[str] = field(default_factory=Counter)
    """Records that were skipped, by type."""
    faults: list[str] = field(default_factory=list)
    """What could not be read, so that calls may be missing."""
    warnings: list[str] = field(default_factory=list)
    """What a replay will not show."""

    @property
    def transcripts(self) -> list[Transcript]:
        return [self.main, *self.agents]

    @property
    def replies(self) -> Iterator[ModelCall]:
        return (reply for transcript in self.transcripts for reply in transcript.replies)

    @property
    def billed(self) -> Iterator[ModelCall]:
        return chain.from_iterable(transcript.billed for transcript in self.transcripts)

    @property
    def calls(self) -> Iterator[ToolUse]:
        return (call for reply in self.replies for call in reply.calls)

    @property
    def abandoned(self) -> int:
        """The number of model calls on branches that the user went back on."""
        return sum(call.purpose == "abandoned" for call in self.billed)

    @property
    def project(self) -> str:
        """The last part of the working directory, or else of the folder that holds the log."""
        folders = (self.project_name, *(transcript.directory for transcript in self.transcripts))
        directory = next(filter(None, folders), str(self.path.absolute().parent))
        path = PureWindowsPath(directory)
        is_numbered_worktree = path.name.isdigit() and path.parent.name.startswith(".")
        return (path.parent.parent if is_numbered_worktree else path).name or directory


def is_reminder(text: str) -> bool:
    """Returns whether a message holds nothing but system reminders."""
    return _REMINDERS_ALONE.fullmatch(text) is not None


def paragraphs(*texts: str) -> str:
    """Joins the texts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, texts))
