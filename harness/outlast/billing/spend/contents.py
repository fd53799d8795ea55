"""Estimates what each kind of content cost to send, and to carry through the calls after it.

A log gives the size of each prompt, but not what it is made of. So the growth from one prompt to
the next is shared, by length, among the texts that the log shows to have been added. Each call's
input cost is then shared among the kinds of content that its prompt holds.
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

ByKind = list[float]
"""An amount for each of KINDS."""


def content_costs(transcript: Transcript, charges: Sequence[Charge]) -> ByKind:
    """Returns the dollars spent on each kind, which add up to the input cost of `charges`."""
    dollars_by_call = {charge.call: charge.dollars for charge in charges}
    costs = _zeros()
    for call, carried, new in _prompt_contents(transcript):
        dollars = dollars_by_call.get(call)
        input_cost = dollars.input if dollars else 0
        if dollars is None or not input_cost:
            continue
        carried_tokens, new_tokens = sum(carried), sum(new)
        if not new_tokens:
            new_cost = 0.0
        elif carried_tokens:
            new_cost = dollars.new_content
        else:
            new_cost = input_cost
        new_rate = new_cost / (new_tokens or 1)
        carried_rate = (input_cost - new_cost) / (carried_tokens or 1)
        for kind, tokens in enumerate(new):
            costs[kind] += carried[kind] * carried_rate + tokens * new_rate
    return costs


def _prompt_contents(transcript: Transcript) -> Iterator[tuple[ModelCall, ByKind, ByKind]]:
    """Yields each call with the tokens that it carried over from the last, and its new tokens."""
    additions = _additions(transcript)
    carried = _zeros()
    added: ByKind = []
    for call in transcript.billed:
        prompt = call.usage.prompt_tokens or 0
        if call not in additions:
            # The call is outside the conversation, so it is taken to send the history as it is.
            yield call, carried, _zeros() if any(carried) else _only(_NOT_LOGGED, 1)
            continue
        added = [*map(add, added, additions[call])] if added else additions[call]
        if not prompt:
            continue  # What was added counts towards the next call that has usage.
        size = sum(carried)
        logged_growth = sum(added)
        if not size:
            new = _scaled(added, min(logged_growth, prompt))
            new[_OPENING] = prompt - sum(new)
        elif call.follows_compaction:
            carried = _only(_OPENING, min(prompt, carried[_OPENING]))
            new = _only(_MESSAGES, prompt - carried[_OPENING])
        elif prompt >= size:
            new = (
                _scaled(added, prompt - size)
                if logged_growth
                else _only(_NOT_LOGGED, prompt - size)
            )
        else:
            # The agent dropped something, and the log does not say what.
            new = _scaled(added, min(logged_growth, prompt))
            carried = _scaled(carried, prompt - sum(new))
        yield call, carried, new
        carried = [*map(add, carried, new)]
        added = []


def _additions(transcript: Transcript) -> dict[ModelCall, ByKind]:
    """Returns for each call roughly how many tokens joined the history since the call before."""
    additions = {}
    added = _zeros()
    for event in transcript.events:
        if isinstance(event, ModelCall):
            additions[event] = added
            added = _zeros()
            added[_ARGUMENTS] = argument_size(event.calls)
            added[_REASONING] = _reasoning_tokens(event, added[_ARGUMENTS])
            for use in event.calls:
                added[_READS if is_read(use) else _OUTPUT] += len(use.output) / CHARACTERS_A_TOKEN
                added[_MESSAGES] += len(use.appended) / CHARACTERS_A_TOKEN
        added[_MESSAGES] += len(event.text) / CHARACTERS_A_TOKEN
    return additions


def _reasoning_tokens(call: ModelCall, arguments: float) -> float:
    """Returns the size of a reply's reasoning, given that of its tool arguments.

    A log shows at most a summary of most models' reasoning, but the usage gives its size.
    """
    if call.usage.reasoning_tokens or not call.thought:
        return call.usage.reasoning_tokens or 0
    unseen = (call.usage.output_tokens or 0) - arguments - len(call.text) / CHARACTERS_A_TOKEN
    return max(unseen, len(call.reasoning) / CHARACTERS_A_TOKEN)


def _zeros() -> ByKind:
    return [0.0] * len(KINDS)


def _only(kind: int, amount: float) -> ByKind:
    amounts = _zeros()
    amounts[kind] = amount
    return amounts


def _scaled(amounts: ByKind, total: float) -> ByKind:
    """Returns amounts in the same proportions that add up to `total`."""
    factor = total / (sum(amounts) or 1)
    return [part * factor for part in amounts]
