"""Keeps a conversation's cache warm through a pause, for an arm that sets `keep_warm`.

A ping sends the last prompt again shortly before its cache would expire, and asks for one token.
"""

from collections.abc import Iterator, Sequence
from math import inf

from outlast.bench.context.context import Context
from outlast.bench.runner.channel import Channel

# A ping is due once this share of the cache's lifetime has passed.
_PING_AFTER = 0.9
LONGEST_LAST_PAUSE = 86_400
"""An arm that would ping for ever after the last call is charged for this many seconds of it."""


class Pinger:
    """Schedules and sends the pings of one conversation."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._prompt = Context()
        self._answered_at = 0.0

    def note_call(self, prompt: Context) -> None:
        """Remember the prompt of the step that has just been answered."""
        self._prompt = prompt
        self._answered_at = self._channel.clock

    @property
    def due(self) -> float:
        """The time of the next ping on the trial's clock, or infinity if none is wanted."""
        channel = self._channel
        keep_warm = self._prompt.keep_warm
        if not keep_warm or channel.last_call_ended is None:
            return inf
        lifetime = channel.route.provider.cache.ttl or inf
        due = channel.last_call_ended + _PING_AFTER * lifetime
        return due if due <= self._answered_at + keep_warm else inf

    @property
    def waits_for_user(self) -> bool:
        """Whether pings go on once the script is over. A sub-agent knows that it has finished."""
        return self.due < inf and not self._channel.step.in_sub_agent

    def ping(self, now: float) -> None:
        channel = self._channel
        channel.clock = now
        channel.side_call("ping", self._prompt, "", output_limit=1)
        channel.last_call_ended = channel.clock


def due_before(end: float, pingers: Sequence[Pinger]) -> Iterator[Pinger]:
    """Yield the pinger that is due next, for as long as one is due before `end`. It must ping."""
    while due := [pinger for pinger in pingers if pinger.due < end]:
        yield min(due, key=lambda pinger: pinger.due)
