"""The one shape that every reader yields: what a model was sent, and what it answered."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from outlast.llm.prompt.messages import compact_json, json_bytes
from outlast.llm.prompt.usage import Usage


@dataclass(frozen=True)
class FileAccess:
    """What one tool call does to files."""

    read: str | None = None
    lines: str | None = None
    """A label for the part that is read, if not all."""
    edits: tuple[str, ...] = ()


_NO_ACCESS, _NO_USAGE = FileAccess(), Usage()


@dataclass(eq=False, slots=True)
class ToolUse:
    name: str
    arguments: Any
    """An object, or the text that the model wrote."""
    output: str = ""
    failed: bool = False
    appended: str = ""
    """What the agent added after the output, such as a reminder."""
    access: FileAccess = _NO_ACCESS
    argument_length: int = field(init=False)
    _text: str | None = field(default=None, init=False)

    @property
    def argument_text(self) -> str:
        if self._text is None:
            given = self.arguments
            self._text = given if isinstance(given, str) else compact_json(given)
        return self._text

    def __post_init__(self) -> None:
        written = self.arguments if type(self.arguments) is str else json_bytes(self.arguments)
        self.argument_length = len(written)

    @property
    def result(self) -> str:
        return self.output + self.appended


@dataclass(eq=False)
class UserMessage:
    text: str


LoggedPurpose = Literal["step", "abandoned", "summary", "advisor", "ping", "side"]
"""Only a `step` is part of the conversation as it went on. All are billed."""


@dataclass(eq=False, slots=True)
class ModelCall:
    """One call to the model."""

    time: float | None = None
    """When the request was made, in seconds."""
    model: str = ""
    usage: Usage = _NO_USAGE
    """Its `billed_cost` is any cost that the log records."""
    id: str = ""
    """With the usage, what tells a copy of it in another file."""
    purpose: LoggedPurpose = "step"
    tier: str = ""
    """Such as `fast` or `batch`, if it was not served in the usual way."""
    asked_tier: str = ""
    """What a setting asked for, where the log does not say what was served."""
    finished: bool = True
    """False if the usage was logged before the reply ended."""
    miss_reason: str = ""
    """The API's own word on a cache miss."""
    changed: tuple[str, ...] = ()
    """What the log shows to differ from the call before: system, tools, parameters, history,
    or process, if the agent was started again."""
    follows_compaction: bool = False
    text: str = ""
    calls: list[ToolUse] = field(default_factory=list)
    reasoning: str = ""
    thought: bool = False
    """Whether the model reasoned. The log may hold none of that text, or only a digest."""
    reasoning_tokens: int | None = None
    """Set by the fit where `reasoning` is not all of it."""

    def write(self, text: str) -> None:
        self.text = paragraphs(self.text, text) if self.text else text

    def think(self, text: str) -> None:
        self.reasoning, self.thought = paragraphs(self.reasoning, text), True


@dataclass(eq=False)
class LoggedCompaction:
    """The agent replaced its history by this, and the newest `kept` replies."""

    text: str
    kept: int = 0
    automatic: bool = False
    """Whether the log says that the agent, not the user, asked for it."""
    unseen_tokens: int = 0
    """Set by the fit: what came with the summary and is not in the log."""


TranscriptEvent = UserMessage | ModelCall | LoggedCompaction


@dataclass(eq=False)
class Transcript:
    """One context. A sub-agent has its own."""

    system: list[str] = field(default_factory=list)
    definitions: list[dict[str, Any]] = field(default_factory=list)
    """Of tools, if the log has them, in a scenario's form."""
    events: list[TranscriptEvent] = field(default_factory=list)
    billed: list[ModelCall] = field(default_factory=list)
    """Every call that was made with this context, in order, be it among `events` or not."""
    directory: str = ""
    unseen_tokens: int = 0
    """Set by the fit: the system prompt and tools, as far as the log lacks them."""
    unseen_history: int = 0
    """Set by the fit: what was said before the log starts."""
    inherited: bool = False
    _calls: dict[str, ToolUse] = field(default_factory=dict)
    _changes: dict[str, None] = field(default_factory=dict)
    _compacted: bool = False
    _described: dict[str, Any] = field(default_factory=dict)

    @property
    def replies(self) -> list[ModelCall]:
        return [event for event in self.events if isinstance(event, ModelCall)]

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The definitions, then the bare name of each other tool that is called."""
        defined = {tool["name"] for tool in self.definitions}
        called = dict.fromkeys(call.name for reply in self.replies for call in reply.calls)
        return [*self.definitions, *({"name": name} for name in called if name not in defined)]

    def user(self, text: str) -> None:
        if text:
            self.events.append(UserMessage(text))

    def inject(self, text: str) -> None:
        """Add text from the agent's own code. In the middle of a turn, it starts no new one."""
        last = self.events[-1] if self.events else None
        if text and isinstance(last, ModelCall) and last.calls:
            last.calls[-1].appended += f"\n\n{text}"
        else:
            self.user(text)

    def instruct(self, text: str) -> None:
        """Add a system or developer message."""
        if self.events:
            self.inject(text)
        elif text:
            self.system.append(text)

    def reply(self, reply: ModelCall) -> ModelCall:
        self.events.append(reply)
        if not self.billed or self.billed[-1] is not reply:
            self.billed.append(reply)
        reply.changed, reply.follows_compaction = tuple(self._changes), self._compacted
        self._changes, self._compacted = {}, False
        return reply

    def bill(self, call: ModelCall, purpose: LoggedPurpose) -> ModelCall:
        """Add a call that the conversation does not go on from."""
        call.purpose = purpose
        self.billed.append(call)
        return call

    def compact(self, compacted: LoggedCompaction) -> None:
        self.events.append(compacted)
        self._compacted = True

    def change(self, what: str) -> None:
        """The next call differs from the one before in this."""
        if self.billed:
            self._changes[what] = None

    def describe(self, system: list[str], definitions: list[dict[str, Any]]) -> None:
        """Take the system prompt and tools of the next call. A replay keeps the first ones."""
        for what, given in (("system", system), ("tools", definitions)):
            if given and self._described.setdefault(what, given) != given:
                self._described[what] = given
                self.change(what)
        if not self.billed:
            self.system, self.definitions = system or self.system, definitions or self.definitions

    def call(self, reply: ModelCall, call_id: str, name: str, arguments: Any) -> ToolUse:
        written = arguments if isinstance(arguments, str | dict) else compact_json(arguments or {})
        call = self._calls[call_id] = ToolUse(name or "tool", written)
        reply.calls.append(call)
        return call

    def answer(self, call_id: str, output: str, failed: bool = False) -> bool:
        """Give a call its result, and say whether that call was waiting for one."""
        call = self._calls.pop(call_id, None)
        if call is not None:
            call.output, call.failed = output, failed
        return call is not None

    def inherit(self, through: ModelCall | None = None) -> None:
        """Everything so far was copied from elsewhere: it is in the prompt, but made no calls."""
        texts: list[str] = []
        own = self.events[self.events.index(through) + 1 :] if through else []
        billed = self.billed[self.billed.index(through) + 1 :] if through else []
        for event in self.events[: len(self.events) - len(own)]:
            if isinstance(event, LoggedCompaction):
                texts.clear()
            texts.append(event.text)
            for call in event.calls if isinstance(event, ModelCall) else ():
                texts += [call.name, call.argument_text, call.result]
        self.events, self.billed, self.inherited = [], billed, any(texts)
        self.user(paragraphs(*texts))
        self.events += own


@dataclass
class Log:
    """One session of one agent."""

    main: Transcript = field(default_factory=Transcript)
    agents: list[Transcript] = field(default_factory=list)
    """Sub-agents and side requests."""
    format: str = ""
    path: Path = Path()
    session: str = ""
    """The agent's id for it. A sub-agent with a log of its own has its parent's."""
    title: str = ""
    project_name: str = ""
    """For a format that does not give the working directory."""
    context_limit: int | None = None
    other_files: list[Path] = field(default_factory=list)
    """The files that belong to this log, beside the one that was named."""
    repeated: int = 0
    """Entries that only repeat the text and usage of the response before."""
    unlogged_tokens: int = 0
    """Prompt tokens in the agent's own total that no logged call accounts for."""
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
        return (call for transcript in self.transcripts for call in transcript.billed)

    @property
    def calls(self) -> Iterator[ToolUse]:
        return (call for reply in self.replies for call in reply.calls)

    @property
    def abandoned(self) -> int:
        """Model calls on branches that the user went back on."""
        return sum(call.purpose == "abandoned" for call in self.billed)

    @property
    def project(self) -> str:
        """The last part of its working directory, or else of the folder that holds it."""
        folders = (self.project_name, *(transcript.directory for transcript in self.transcripts))
        named = next(filter(None, folders), str(self.path.absolute().parent))
        path = PureWindowsPath(named)
        is_numbered_worktree = path.name.isdigit() and path.parent.name.startswith(".")
        return (path.parent.parent if is_numbered_worktree else path).name or named


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
