"""Words the notes on what a bill's figures assume, estimate or leave out."""

from collections.abc import Iterator, Mapping

from outlast.billing.spend.bill import Bill
from outlast.billing.spend.columns import REGIONAL
from outlast.io.write.formatting import cents, listed, plural
from outlast.llm.providers.public_prices import UPGRADE

_MOST_FILES_NAMED = 3
_MOST_MODELS_NAMED = 8


def caveats(bill: Bill) -> Iterator[str]:
    """Yields each note that applies to the bill."""
    total = bill.total
    models = bill.groups["model"]
    if total.input_cost:
        yield "Costs are at the list prices of each call's day, even if you pay by subscription."
    unpriced = {name: each.unpriced_calls for name, each in models.items() if each.unpriced_calls}
    if unpriced:
        counts = _format_call_counts(unpriced)
        yield (
            f"No price, so left out of the dollars: {counts}. Give --prices FILE, "
            f"or for a new model try `{UPGRADE}`."
        )
    if bill.recorded:
        yield (
            f"No listed price, so at the log's own cost: {_format_call_counts(bill.recorded)}. "
            f"To split that, give --prices FILE, or for a new model try `{UPGRADE}`."
        )
    if guessed := total.estimated_output_calls:
        yield f"For {plural(guessed, 'call')}, the log lacks the output count, so it is estimated."
    if bill.from_totals:
        yield (
            f"For {plural(bill.from_totals, 'call')}, the log has only a session's totals. It "
            "cannot show cache misses or what the input held, so all that was not cached counts as "
            "new content."
        )
    if (estimated := bill.estimated_compactions).calls:
        yield (
            f"The cost includes an estimate of {cents(estimated.cost)} for "
            f"{plural(estimated.calls, 'compaction')} that the logs have no usage for. "
            "The counts of calls and tokens leave those out."
        )
    for name, dollars in bill.premiums.items():
        what = "regional endpoints" if name == REGIONAL else f"the {name} tier"
        doubt = ", which was asked for. The logs do not say whether it was served"
        yield (
            f"Of the total, {cents(dollars)} is the premium for {what}"
            f"{doubt if name in bill.assumed_tiers else ''}."
        )
    left_out = [
        f"{plural(number, noun)} {why}"
        for number, noun, why in (
            (bill.copies, "call", "that another log holds too"),
            (bill.without_usage, "call", "with no usage"),
            (bill.undated, "call", "with no time"),
            (
                bill.unlogged_tokens,
                "prompt token",
                "in calls that the agent counts but does not log",
            ),
        )
        if number
    ]
    if left_out:
        yield f"Not counted: {'; '.join(left_out)}."
    for file in bill.skipped[:_MOST_FILES_NAMED]:
        yield f"Skipped {file.path}: {file.reason}"
    if rest := bill.skipped[_MOST_FILES_NAMED:]:
        yield f"Skipped {plural(len(rest), 'more file')}, which --format json names."


def _format_call_counts(calls: Mapping[str, int]) -> str:
    models = [f"{name} ({plural(number, 'call')})" for name, number in calls.items()]
    return listed(models, _MOST_MODELS_NAMED)
