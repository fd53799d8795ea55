"""Recognises a call that several logs hold, so that it is billed once.

A resumed or forked session copies its parent's calls, ids and times included. A recording holds the
same calls as the agent's own log, but the two may share no id, and their clocks differ a little.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from outlast.llm.providers.price_book import maker_name
from outlast.logs.sessions.transcript import EstimatedCompaction, Log, ModelCall

_RECORDING = "trace"
# An agent may note a call's time before it prepares the request, or after the reply has ended.
_MOST_SECONDS_APART = 600
_CLOCK_SLACK_SECONDS = 2
# A real call stands for an estimated one if neither prompt is over this many times the other.
_MOST_TIMES_LARGER = 2


@dataclass
class SeenCalls:
    """Remembers the calls of the logs that it has been shown."""

    _keys: set[int] = field(default_factory=set)
    _unpaired: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The times of the calls that only a recording or only a log holds, by `_pairing_key`."""
    _possible_summaries: list[tuple[float, int]] = field(default_factory=list)
    """The time and prompt of each call that wrote a summary, or that a recording holds."""

    def copies_in(self, log: Log) -> set[ModelCall]:
        """Returns the log's calls that an earlier log holds too, and remembers the others."""
        is_recording = log.format == _RECORDING
        calls = [call for call in log.billed if call.usage.prompt_tokens or call.usage.billed_cost]
        # A gateway may give every response one id, which then identifies nothing.
        uses_of_id = Counter([call.id for call in calls])
        copies, keys = set(), []
        for call in calls:
            usage, time = call.usage, call.time
            has_id = call.id and uses_of_id[call.id] == 1
            identity = call.id if has_id else (time, call.model, log.format)
            key = hash((identity, usage.prompt_tokens, usage.cached_tokens))
            if has_id or time:
                keys.append(key)
            is_paired = time and self._take_partner(_pairing_key(call, not is_recording), time)
            if is_paired or key in self._keys:
                copies.add(call)
            elif time:
                self._unpaired[_pairing_key(call, is_recording)].append(time)
            if time and (is_recording or call.purpose == "summary"):
                self._possible_summaries.append((time, usage.prompt_tokens or 0))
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

    def _take_partner(self, key: int, time: float) -> bool:
        """Removes the unpaired call that is nearest in time, and returns whether there was one."""
        if not (times := self._unpaired.get(key)):
            return False
        nearest = min(times, key=lambda other: abs(other - time))
        if abs(nearest - time) > _MOST_SECONDS_APART:
            return False
        times.remove(nearest)
        return True


def _pairing_key(call: ModelCall, is_recording: bool) -> int:
    usage = call.usage
    return hash((is_recording, maker_name(call.model), usage.prompt_tokens, usage.cached_tokens))
