"""The one shape that every reader yields: what a model was sent, and what it answered."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from outlast.wire.messages import compact_json
from outlast.wire.usage import Usage


@dataclass(frozen=True)
class Access:
    """What one tool call does to files."""

    read: str | None = None
    lines: str | None = None
    """A label for the part that is read, if not all."""
    edits: tuple[str, ...] = ()


@dataclass
class ToolUse:
    name: str
    arguments: Any
    """An object, or the text that the model wrote."""
    output: str = ""
    failed: bool = False
    appended: str = ""
    """What the agent added after the output, such as a reminder."""
    access: Access = field(default_factory=Access)

    @property
    def argument_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else compact_json(self.arguments)

    @property
    def result(self) -> str:
        return self.output + self.appended


@dataclass
class UserMessage:
    text: str


@dataclass(eq=False)
class ModelCall:
    """One call to the model."""

    time: float | None = None
    """When the request was made, in seconds."""
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    text: str = ""
    calls: list[ToolUse] = field(default_factory=list)
    reasoning: str = ""
    thought: bool = False
    """Whether the model reasoned. The log may hold none of that text, or only a digest."""
    reasoning_tokens: int | None = None
    """Set by the fit where `reasoning` is not all of it."""

    def write(self, text: str) -> None:
        self.text = paragraphs(self.text, text)

    def think(self, text: str) -> None:
        self.reasoning, self.thought = paragraphs(self.reasoning, text), True


@dataclass(eq=False)
class Compacted:
    """The agent replaced its history by this, and the newest `kept` replies."""

    text: str
    kept: int = 0
    unseen_tokens: int = 0
    """Set by the fit: what came with the summary and is not in the log."""


Event = UserMessage | ModelCall | Compacted


@dataclass(eq=False)
class Transcript:
    """One context. A sub-agent has its own."""

    system: list[str] = field(default_factory=list)
    definitions: list[dict[str, Any]] = field(default_factory=list)
    """Of tools, if the log has them, in a scenario's form."""
    events: list[Event] = field(default_factory=list)
    directory: str = ""
    unseen_tokens: int = 0
    """Set by the fit: the system prompt and tools, as far as the log lacks them."""
    inherited: bool = False
    _calls: dict[str, ToolUse] = field(default_factory=dict)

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
        return reply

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

    def inherit(self) -> None:
        """Everything so far was copied from elsewhere: it is in the prompt, but made no calls."""
        texts: list[str] = []
        for event in self.events:
            if isinstance(event, Compacted):
                texts.clear()
            texts.append(event.text)
            for call in event.calls if isinstance(event, ModelCall) else ():
                texts += [call.name, call.argument_text, call.result]
        self.events, self.inherited = [], True
        self.user(paragraphs(*texts))


@dataclass
class Log:
    main: Transcript = field(default_factory=Transcript)
    agents: list[Transcript] = field(default_factory=list)
    """Sub-agents and side requests."""
    format: str = ""
    context_limit: int | None = None
    hour_long_cache: bool = False
    other_files: list[Path] = field(default_factory=list)
    """The files that belong to this log, beside the one that was named."""
    abandoned: int = 0
    """Model calls on branches that the user went back on."""
    repeated: int = 0
    """Entries that only repeat the text and usage of the response before."""
    unknown: Counter[str] = field(default_factory=Counter)
    """Records that were skipped, by type."""
    warnings: list[str] = field(default_factory=list)

    @property
    def transcripts(self) -> list[Transcript]:
        return [self.main, *self.agents]

    @property
    def replies(self) -> Iterator[ModelCall]:
        return (reply for transcript in self.transcripts for reply in transcript.replies)

    @property
    def calls(self) -> Iterator[ToolUse]:
        return (call for reply in self.replies for call in reply.calls)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
