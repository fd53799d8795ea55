"""One request and what came of it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from outlast.llm.prompt.messages import Request
from outlast.llm.protocols.response import Response


@dataclass(frozen=True)
class Link:
    """The earlier request that a request continues."""

    index: int
    broken: Request | None = None
    """That request, if this one changes what it sent."""
    repeats: bool = False
    """Whether this one holds the same history again."""
    places: Sequence[int | None] = ()
    """Those of `broken`."""


@dataclass
class Exchange:
    index: int
    """From 0, within the trace."""
    request: Request
    places: Sequence[int | None]
    """Each message's index in the body as sent. None for what was not in its list."""
    time: float | None = None
    """Seconds."""
    response: Response = field(default_factory=Response)
    link: Link | None = None
    linked: bool = False
    """Whether the trace itself gave `link`, so that it need not be found from the content."""
    call: tuple[Hashable, int] | None = None
    """In a run folder: the trial, and the call's number there."""
    provider: str = ""
    """In a run folder: the name of the trial's provider."""
    billing_line: str = ""
    """What Claude Code opened the system prompt with. It is left out of `request`."""
    gap: int = 0
    """How many requests came before the latest damaged line, if there has been one."""

    @property
    def follows_gap(self) -> bool:
        """Whether a line was lost since the request that this one continues."""
        return self.link is not None and self.link.index < self.gap

    @property
    def breaks(self) -> bool:
        return self.link is not None and self.link.broken is not None


def sent_index(message: int | None, *sides: Sequence[int | None]) -> int | None:
    """The index, in the bodies as they were sent, of the wire message at which two differ."""
    if message is None:
        return None
    known = [places[message] for places in sides if message < len(places)]
    return None if None in known else min((p for p in known if p is not None), default=message)
