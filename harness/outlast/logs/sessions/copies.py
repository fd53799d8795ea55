"""Recognises a call that several logs hold, so that it is billed once.

A resumed or forked session copies its parent's calls, ids and times included. A recording holds the
same calls as the agent's own log, but the two may share no id, and their clocks differ a little.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from outlast.llm.providers.price_book import maker_name
from outlast.logs.sessions.transcript import EstimatedCompaction, Log, ModelCall

_RECORDING = "trace"
# An agent may note a call's time before it prepares the request, or after the reply has ended.
_MOST_SECONDS_APART = 600
_CLOCK_SLACK_SECONDS = 2
# A real call stands for an estimated one if neither prompt is over this many times the other.
_MOST_TIMES_LARGER = 2

CallFingerprint = tuple[str, float | None, str, int | None, int | None, bool]
"""A call's id, time, model, prompt tokens and cached tokens, and whether it wrote a summary."""


def fingerprints(calls: Iterable[ModelCall]) -> list[CallFingerprint]:
    """Returns, for each call, all that is needed to recognise a copy of it."""
    return [
        (
            call.id,
            call.time,
            call.model,
            call.usage.prompt_tokens,
            call.usage.cached_tokens,
            call.purpose == "summary",
        )
        for call in calls
    ]


@dataclass
class SeenCalls:
    """Remembers the calls of the logs that it has been shown."""

    _keys: set[int] = field(default_factory=set)
    _unpaired: dict[bool, defaultdict[int, list[float]]] = field(
        default_factory=lambda: {True: defaultdict(list), False: defaultdict(list)}
    )
    """The times of the calls that only a recording (True) or only a log holds, by their usage."""
    _possible_summaries: list[tuple[float, int]] = field(default_factory=list)
    """The time and prompt of each call that wrote a summary, or that a recording holds."""

    def copies_in(self, log: Log) -> set[ModelCall]:
        """Returns the log's calls that an earlier log holds too, and remembers the others."""
        calls = [call for call in log.billed if call.usage.prompt_tokens or call.usage.billed_cost]
        positions = self.copies_among(fingerprints(calls), log.format)
        return {calls[position] for position in positions}

    def copies_among(self, calls: Sequence[CallFingerprint], log_format: str) -> set[int]:
        """Returns the positions of the copies among one log's calls with usage or a cost."""
        is_recording = log_format == _RECORDING
        # A gateway may give every response one id, which then identifies nothing.
        uses_of_id = Counter([call[0] for call in calls])
        copies, keys = set(), []
        for position, (call_id, time, model, prompt, cached, is_summary) in enumerate(calls):
            has_id = call_id and uses_of_id[call_id] == 1
            key = hash((call_id if has_id else (time, model, log_format), prompt, cached))
            if has_id or time:
                keys.append(key)
            pairing_key = hash((maker_name(model), prompt, cached))
            partners = self._unpaired[not is_recording].get(pairing_key)
            is_paired = time and partners and _take_nearest(partners, time)
            if is_paired or key in self._keys:
                copies.add(position)
            elif time:
                self._unpaired[is_recording][pairing_key].append(time)
            if time and (is_recording or is_summary):
                self._possible_summaries.append((time, prompt or 0))
        self._keys.update(keys)
        return copies

    def holds_real_call(self, estimate: EstimatedCompaction) -> bool:
        """Returns whether some log holds the very call that another could only estimate."""
        size = estimate.usage.prompt_tokens or 0
        return any(
            estimate.earliest <= time <= estimate.latest + _CLOCK_SLACK_SECONDS
            and size / _MOST_TIMES_LARGER <= prompt <= size * _MOST_TIMES_LARGER
            and prompt != estimate.previous_prompt
            for time, prompt in self._possible_summaries
        )


def _take_nearest(times: list[float], time: float) -> bool:
    """Removes the time that is nearest to `time`, and returns whether it was near enough."""
    nearest = min(times, key=lambda other: abs(other - time))
    if abs(nearest - time) > _MOST_SECONDS_APART:
        return False
    times.remove(nearest)
    return True
