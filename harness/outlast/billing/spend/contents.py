"""What each kind of content cost to send, and to carry through the calls after it. An estimate.

A prompt's recorded growth is shared, by length, among what the log shows to have arrived.
"""

from collections.abc import Iterator, Sequence
from operator import add

from outlast.logs.sessions.charges import CHARACTERS_A_TOKEN, Charge, argument_size
from outlast.logs.sessions.file_access import is_read
from outlast.logs.sessions.transcript import ModelCall, Transcript

KINDS = (
    "opening_prompt",
    "file_reads",
    "command_output",
    "arguments",
    "reasoning",
    "messages",
    "not_logged",
)
_OPENING, _READS, _OUTPUT, _ARGUMENTS, _REASONING, _MESSAGES, _NOT_LOGGED = range(len(KINDS))

Mix = list[float]
"""An amount for each of KINDS."""


def content_costs(transcript: Transcript, charges: Sequence[Charge]) -> Mix:
    """They add up to the input cost of `charges`."""
    charged = {charge.call: charge.dollars for charge in charges}
    costs = _none()
    for call, held, new in _prompts(transcript):
        if (dollars := charged.get(call)) is None or not (paid := dollars.input):
            continue
        size, growth = sum(held), sum(new)
        on_new = dollars.new_content if size and growth else paid * bool(growth)
        each_new, each_held = on_new / (growth or 1), (paid - on_new) / (size or 1)
        for kind, more in enumerate(new):
            costs[kind] += held[kind] * each_held + more * each_new
    return costs


def _prompts(transcript: Transcript) -> Iterator[tuple[ModelCall, Mix, Mix]]:
    """Each call, the tokens of its prompt that the one before had too, and those that are new."""
    arrivals, held = _arrivals(transcript), _none()
    arrived: Mix = []
    for call in transcript.billed:
        prompt = call.usage.prompt_tokens or 0
        if call not in arrivals:
            yield call, held, _none() if any(held) else _only(_NOT_LOGGED, 1)
            continue
        arrived = [*map(add, arrived, arrivals[call])] if arrived else arrivals[call]
        if not prompt:
            continue
        size, told = sum(held), sum(arrived)
        if not size:
            new = _scaled(arrived, min(told, prompt))
            new[_OPENING] = prompt - sum(new)
        elif call.follows_compaction:
            held = _only(_OPENING, min(prompt, held[_OPENING]))
            new = _only(_MESSAGES, prompt - held[_OPENING])
        elif prompt >= size:
            new = _scaled(arrived, prompt - size) if told else _only(_NOT_LOGGED, prompt - size)
        else:  # the agent dropped something, and the log does not say what
            new = _scaled(arrived, min(told, prompt))
            held = _scaled(held, prompt - sum(new))
        yield call, held, new
        held, arrived = [*map(add, held, new)], []


def _arrivals(transcript: Transcript) -> dict[ModelCall, Mix]:
    """For each call, the rough size of what joined the history since the one before."""
    found, arrived = {}, _none()
    for event in transcript.events:
        if isinstance(event, ModelCall):
            found[event], arrived = arrived, _none()
            arrived[_ARGUMENTS] = argument_size(event.calls)
            arrived[_REASONING] = _reasoning(event, arrived[_ARGUMENTS])
            for use in event.calls:
                arrived[_READS if is_read(use) else _OUTPUT] += len(use.output) / CHARACTERS_A_TOKEN
                arrived[_MESSAGES] += len(use.appended) / CHARACTERS_A_TOKEN
        arrived[_MESSAGES] += len(event.text) / CHARACTERS_A_TOKEN
    return found


def _reasoning(call: ModelCall, arguments: float) -> float:
    """A log shows at most a digest of most models' reasoning, but its usage gives the size."""
    if call.usage.reasoning_tokens or not call.thought:
        return call.usage.reasoning_tokens or 0
    unseen = (call.usage.output_tokens or 0) - arguments - len(call.text) / CHARACTERS_A_TOKEN
    return max(unseen, len(call.reasoning) / CHARACTERS_A_TOKEN)


def _none() -> Mix:
    return [0.0] * len(KINDS)


def _only(kind: int, amount: float) -> Mix:
    mix = _none()
    mix[kind] = amount
    return mix


def _scaled(mix: Mix, total: float) -> Mix:
    factor = total / (sum(mix) or 1)
    return [part * factor for part in mix]
