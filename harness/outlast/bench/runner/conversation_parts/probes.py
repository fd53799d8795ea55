"""Asks the model for the facts that a scenario planted earlier, as `--probe` requests."""

from outlast.bench.context.context import Context
from outlast.bench.context.items import Note, Reply
from outlast.bench.context.render import assistant_message
from outlast.bench.runner.channel import Channel

_INSTRUCTION = "Reply with the answer alone, and use no tool."
# A right answer may come with quotes or a full stop, and another tokenizer may count it higher.
_SPARE_TOKENS = 16


def send_probes(channel: Channel, prompt: Context) -> None:
    """Make a side call for each fact that the current step asks for. The ledger scores them."""
    for fact, _ in channel.step.asks:
        with_question = prompt.append(Note(f"{fact.question} {_INSTRUCTION}"))
        limit = channel.output_tokens(assistant_message([Reply(fact.answer)])) + _SPARE_TOKENS
        channel.side_call("probe", with_question, fact.answer, output_limit=limit, probed_fact=fact)
