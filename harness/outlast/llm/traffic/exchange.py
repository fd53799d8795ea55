"""Defines a recorded request with its response, and its link to the request that it continues."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.llm.prompt.messages import Request
from outlast.llm.protocols.response import Response


@dataclass(frozen=True)
class Link:
    """The earlier request that a request continues."""

    index: int
    broken: Request | None = None
    """The earlier request, if the later one changes it instead of only appending to it."""
    repeats: bool = False
    """Whether the later request holds the same history again."""
    places: Sequence[int | None] = ()
    """The index that each message of `broken` had in its body, as in `Exchange.places`."""


class RunCharge(NamedTuple):
    """A call's model, costs and rates. `CallRecord` describes the fields, under the same names."""

    model: str | None
    cost: float | None
    input_cost: float | None
    cached_price: float | None
    output_price: float | None


@dataclass
class Exchange:
    """One request of a trace, and its response."""

    index: int
    """The request's number within the trace, from 0."""
    request: Request
    places: Sequence[int | None]
    """Each message's index in the body as sent. It is None for one from outside that list."""
    time: float | None = None
    """When the request was sent, in seconds."""
    response: Response = field(default_factory=Response)
    link: Link | None = None
    linked: bool = False
    """Whether the trace itself gave `link`, so that it need not be found from the content."""
    call: tuple[Hashable, int] | None = None
    """In a run folder: the trial, and the call's number there."""
    provider: str = ""
    """In a run folder: the name of the trial's provider."""
    charge: RunCharge | None = None
    """In a run folder: what the run charged for the call."""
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
        """Whether this request changes the one that it continues, instead of appending to it."""
        return self.link is not None and self.link.broken is not None


def sent_index(message: int | None, *sides: Sequence[int | None]) -> int | None:
    """Converts the index of a chat message to its index in the bodies as they were sent.

    `sides` are the `places` of the requests being compared, and the lowest index wins. The result
    is None if the message stood outside the list of messages in any of them.
    """
    if message is None:
        return None
    indexes = [places[message] for places in sides if message < len(places)]
    if None in indexes:
        return None
    return min((index for index in indexes if index is not None), default=message)
