"""Formats the results of `explain` as the paragraphs and tables of its report.

The report counts requests from 1, as an editor counts lines. The findings count them from 0.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.findings import (
    DEPTHS,
    Break,
    Explanation,
    Finding,
    FixTotal,
    MarkerWarning,
    Miss,
    total_cost,
    total_tokens,
    weight,
)
from outlast.diagnosis.proxy_instructions import how_to_record
from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.formatting import (
    dollars,
    fine_percent,
    listed,
    percent,
    plural,
    whole,
)
from outlast.llm.providers.dialect import DEFAULT_MODEL
from outlast.llm.providers.public_prices import UPGRADE

_WHITESPACE_SYMBOLS = {"\n": "↵", "\r": "␍", "\t": "→"}
_ODD_SPACES = re.compile(r" {2,}| (?=$|[\r\n\t])|^ ")
_GROUPS_SHOWN = 8
_NUMBERS_SHOWN = 9
_AGENTS_SHOWN = 3
_MODELS_SHOWN = 3
_KIND_MEANINGS = {
    "break": "the agent changed what it had sent before, and lost the cache from there on",
    "miss": "the provider did not serve from its cache what had been sent before",
}
_NO_FIX_FOR_LARGER = "Some losses are larger, but we know of no fix for those."
_WHITESPACE_CAUSES = (Cause.WHITESPACE, Cause.ARGUMENTS)


def visible(text: str, *, every_space: bool = False) -> str:
    """Return `text` with symbols in place of its invisible characters.

    A space becomes a dot where it is easy to overlook, or everywhere with `every_space`.
    """

    def symbol(character: str) -> str:
        # Unicode's categories C and Z hold the control characters and the separators.
        is_invisible = character != " " and unicodedata.category(character)[0] in "CZ"
        escaped = f"\\u{ord(character):04x}" if is_invisible else character
        return _WHITESPACE_SYMBOLS.get(character, escaped)

    dotted = _ODD_SPACES.sub(lambda spaces: "·" * len(spaces[0]), text)
    return "".join(map(symbol, dotted.replace(" ", "·") if every_space else dotted))


def where(section: str, message: int | None) -> str:
    """Format a place in a request, such as "history, message 3"."""
    return section if message is None else f"{section}, message {message}"


def both_sides(cause: Cause, before: str, after: str) -> list[str]:
    """Return two lines that show an excerpt before and after a change."""
    sides = (("before:", before), ("after: ", after))
    return [
        f"  {name} {visible(text, every_space=cause in _WHITESPACE_CAUSES)}" for name, text in sides
    ]


def finding_lines(finding: Finding, *, advise: bool) -> list[str]:
    """Return the lines that describe one finding. With `advise`, they end with the fix."""
    loss = f"{whole(finding.reread_tokens)} tokens re-read, {dollars(finding.cost)}"
    if _is_predicted(finding):
        loss += " (predicted)"
    size = f"{whole(finding.prompt_tokens)} tokens"
    head = f"{_request_label(finding)}: {finding.kind}, {finding.cause}"
    if isinstance(finding, Break) and not (finding.before or finding.after):
        lines = [head, f"  {percent(finding.position)} of {size} cached; {loss}"]
    elif isinstance(finding, Break):
        lines = [
            f"{head}, in {where(finding.section, finding.message)}",
            f"  {percent(finding.position)} of the way into {size}; {loss}",
            *both_sides(finding.cause, finding.before, finding.after),
        ]
    elif isinstance(finding, Miss):
        idle = finding.idle_seconds
        previous = (finding.previous or 0) + 1
        pause = "" if idle is None else f", {_format_duration(idle)} after request {previous}"
        lines = [f"{head}{pause}", f"  {whole(finding.cached_tokens)} of {size} cached; {loss}"]
    else:
        lines = [head]
        if finding.reread_tokens:
            lines.append(f"  a prompt of {size}; {loss}")
    if finding.log:
        when = f", at {finding.time[:16].replace('T', ' ')} UTC" if finding.time else ""
        lines.append(f"  in:     {finding.log}{when}")
    if finding.detail:
        lines.append(f"  why:    {finding.detail}")
    if advise:
        lines.append(f"  fix:    {finding.advice}")
    return lines


def explanation_blocks(explanation: Explanation, *, every: bool = False) -> Iterator[Block]:
    """Yield the blocks of the report. With `every`, repeated findings are listed in full."""
    yield Lines([*cost_lines(explanation), *cache_lines(explanation)])
    if explanation.findings:
        if explanation.logs:
            yield Lines(first_fix_lines(explanation))
        yield causes_table(explanation)
        yield from finding_blocks(explanation, every=every)
    yield from closing_blocks(explanation)


def first_fix_lines(explanation: Explanation) -> list[str]:
    """Return the fix for the most expensive loss that has one, or else say that none has."""
    for fix in explanation.fixes:
        if fix.has_fix:
            passed_over = [] if fix is explanation.fixes[0] else [_NO_FIX_FOR_LARGER]
            return [f"Fix first: {fix_subject(fix)}. {fix.advice}", *passed_over]
    return ["We know of no fix that you can apply to these losses."] if explanation.fixes else []


def fix_subject(fix: FixTotal) -> str:
    """Format what a piece of advice is about, such as "expiry, $1.20 in 3 calls"."""
    cost = "" if fix.cost is None else f"{dollars(fix.cost)} in "
    return f"{fix.cause}, {cost}{plural(fix.calls, 'call')}"


def finding_blocks(explanation: Explanation, *, every: bool) -> Iterator[Lines]:
    """Yield the costliest finding of each kind, or with `every`, all of them."""
    return _all_findings(explanation) if every else _costliest_findings(explanation)


def closing_blocks(explanation: Explanation) -> Iterator[Block]:
    """Yield the losses by prompt size, the way to learn more, and any prefix hashes."""
    if explanation.findings and len(explanation.depths) > 1:
        yield _prompt_size_table(explanation)
    for agent, maker in explanation.unexplained[:_AGENTS_SHOWN]:
        caption = f"Where the log does not show why, a recording of {agent} will:"
        yield Preformatted(how_to_record(agent, maker), caption)
    if explanation.keys is not None:
        yield Heading("Prefix hashes: the parameters, then with the tools, then with each message")
        yield Lines(
            [f"{index}: {' '.join(keys)}" for index, keys in enumerate(explanation.keys, 1)]
        )


def _is_predicted(finding: Finding) -> bool:
    return isinstance(finding, Break | MarkerWarning) and finding.predicted


def _request_label(finding: Finding) -> str:
    call = f" ({finding.trial}, call {finding.call})" if finding.trial else ""
    return f"Request {finding.request + 1}{call}"


def cost_lines(explanation: Explanation) -> Iterator[str]:
    """Yield the lines that say what was read, what it cost and how much of that was lost."""
    logs = f" of {plural(explanation.logs, 'log')}" if explanation.logs > 1 else ""
    model_count = len(explanation.models)
    named = (
        listed(explanation.models) if model_count <= _MODELS_SHOWN else plural(model_count, "model")
    )
    models = f", to {named}" if named not in ("", DEFAULT_MODEL) else ""
    requests = plural(explanation.requests, "request")
    conversations = plural(explanation.conversations, "conversation")
    yield f"{requests} in {conversations}{logs}{models}."
    cost, lost = explanation.spent.cost, explanation.lost_cost
    paid = explanation.spent.paid_calls
    coverage = f" for {whole(paid)} of them" if paid < explanation.requests else ""
    bill = f"The bill{coverage}: {dollars(cost)}."
    if cost and lost:
        part = f", or {percent(lost / cost)} of it" if lost <= cost else ""
        yield f"{bill} Lost to cache breaks and misses: {dollars(lost)}{part}."
    elif cost is not None:
        yield bill
    elif lost:
        yield f"Lost to cache breaks and misses: {dollars(lost)}. The bill is not known."
    if unpriced := [model or "a request with no model" for model in explanation.spent.unpriced]:
        yield (
            f"No rates are known for {listed(unpriced)}. Give them with --prices, "
            f"or borrow those of a --model or a --provider. For a new model, try `{UPGRADE}`."
        )


def cache_lines(explanation: Explanation) -> Iterator[str]:
    """Yield the lines that count appends, breaks, misses and uncached tokens."""
    if explanation.append_share is not None and explanation.appends is not None:
        follow_ups = explanation.appends + len(explanation.breaks)
        yield (
            f"Pure appends: {whole(explanation.appends)} of {whole(follow_ups)} "
            f"follow-up requests ({percent(explanation.append_share)}). "
            f"Breaks: {whole(len(explanation.breaks))}, "
            f"or {explanation.breaks_per_100_calls:.1f} per 100 calls."
        )
    elif not explanation.logs:
        yield "No request continues another, so there is nothing to break."
    warnings = f" Warnings: {whole(len(explanation.warnings))}." if explanation.warnings else ""
    if explanation.uncached_share is None:
        yield (
            "No cache usage was recorded, so this is structure only: misses cannot be seen."
            + warnings
        )
        return
    some_lack_usage = explanation.calls_with_usage < explanation.requests
    among = (
        f" of the {plural(explanation.calls_with_usage, 'call')} with usage"
        if some_lack_usage
        else ""
    )
    breaks = f" Breaks: {whole(len(explanation.breaks))}." if explanation.logs else ""
    uncached = fine_percent(explanation.uncached_share)
    yield (
        f"Uncached: {uncached} of the prompt tokens{among}.{breaks} "
        f"Misses: {whole(len(explanation.misses))}.{warnings}"
    )
    if explanation.logs and explanation.explained_share is not None:
        yield f"A cause is known for {percent(explanation.explained_share)} of the dollars lost."
    has_expired = any(miss.cause == Cause.EXPIRY for miss in explanation.misses)
    unexplained = explanation.requests > explanation.conversations and not (
        explanation.breaks or explanation.warnings or has_expired
    )
    if explanation.uncached_share == 1 and unexplained:
        yield (
            "No call read anything from the cache. Check that the prompts reach the provider's "
            "minimum, and that they carry cache_control markers if it needs them."
        )


def causes_table(explanation: Explanation) -> Table:
    rows = [
        [
            total.cause,
            total.kind,
            whole(total.calls),
            whole(total.reread_tokens),
            dollars(total.cost),
        ]
        for total in explanation.causes
    ]
    notes = ["cost: how much more the re-read tokens cost than they would have from the cache."]
    if not explanation.logs:
        notes[0] += f" The cache rule is that of {explanation.provider}."
    if any(map(_is_predicted, explanation.findings)):
        notes.append("Where usage is missing, tokens and cost are predicted by the simulator.")
    kinds = {total.kind for total in explanation.causes}
    notes[:0] = [f"{kind}: {meaning}." for kind, meaning in _KIND_MEANINGS.items() if kind in kinds]
    return Table(["cause", "kind", "calls", "re-read tokens", "cost"], rows, 2, notes=notes)


def _all_findings(explanation: Explanation) -> Iterator[Lines]:
    advised: set[str] = set()
    for finding in explanation.findings:
        yield Lines(finding_lines(finding, advise=finding.advice not in advised))
        advised.add(finding.advice)


def _costliest_findings(explanation: Explanation) -> Iterator[Lines]:
    """Yield the costliest finding for each cause, section and fix, with a line for its repeats."""
    by_cause_and_section: dict[Hashable, list[Finding]] = defaultdict(list)
    for finding in explanation.findings:
        section = finding.section if isinstance(finding, Break) else None
        by_cause_and_section[finding.cause, section, finding.advice].append(finding)
    groups = sorted(by_cause_and_section.values(), key=weight, reverse=True)
    advised: set[str] = set()
    for group in groups[:_GROUPS_SHOWN]:
        costliest = max(group, key=lambda finding: weight([finding]))
        lines = finding_lines(costliest, advise=costliest.advice not in advised)
        advised.add(costliest.advice)
        if rest := [finding for finding in group if finding is not costliest]:
            lines.append(f"  {_repeats_line(rest, explanation.logs)}")
        yield Lines(lines)
    if folded := len(explanation.findings) - len(groups[:_GROUPS_SHOWN]):
        yield Lines([f"{plural(folded, 'more finding')} not shown: --all lists every one."])


def _repeats_line(rest: list[Finding], logs: int) -> str:
    numbers = listed([str(finding.request + 1) for finding in rest], _NUMBERS_SHOWN)
    places = f"requests {numbers}" if len(rest) > 1 else f"request {numbers}"
    if logs > 1:
        log_count = len({finding.log for finding in rest})
        places = f"{whole(len(rest))} more, in {plural(log_count, 'log')}"
    return f"again:  {places}; {whole(total_tokens(rest))} tokens, {dollars(total_cost(rest))}"


def _prompt_size_table(explanation: Explanation) -> Table:
    ends = dict(pairwise(DEPTHS))
    total = sum(depth.reread_tokens for depth in explanation.depths)
    rows = []
    for depth in explanation.depths:
        start, end = depth.from_tokens, ends.get(depth.from_tokens)
        band = f"{whole(start)} to {whole(end)}" if end else f"over {whole(start)}"
        part = percent(depth.reread_tokens / total if total else 0)
        rows.append([band, *map(whole, (depth.calls, depth.breaks, depth.reread_tokens)), part])
    return Table(["prompt tokens", "calls", "breaks", "re-read tokens", "share"], rows)


def _format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:,.0f} min" if seconds < 7_200 else f"{seconds / 3_600:,.1f} h"
