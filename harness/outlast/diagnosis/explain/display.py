"""An explanation in words and tables."""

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
    MarkerWarning,
    Miss,
    total_cost,
    total_tokens,
    weight,
)
from outlast.diagnosis.proxy_instructions import how_to_record
from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.figures import UNKNOWN, dollars, listed, percent, plural, whole
from outlast.llm.providers.dialect import DEFAULT_MODEL

_SIGNS = {"\n": "↵", "\r": "␍", "\t": "→"}
_ODD_SPACES = re.compile(r" {2,}| (?=$|[\r\n\t])|^ ")
_SHOWN, _NUMBERS_SHOWN, _AGENTS_SHOWN = 8, 9, 3
_KINDS = {
    "break": "the agent changed what it had sent before, and lost the cache from there on",
    "miss": "the provider did not serve from its cache what had been sent before",
}
_ABOUT_SPACES = (Cause.WHITESPACE, Cause.ARGUMENTS)


def visible(text: str, *, every_space: bool = False) -> str:
    """With signs for the characters that do not show."""

    def sign(character: str) -> str:
        unseen = character != " " and unicodedata.category(character)[0] in "CZ"
        return _SIGNS.get(character) or (f"\\u{ord(character):04x}" if unseen else character)

    dotted = _ODD_SPACES.sub(lambda spaces: "·" * len(spaces[0]), text)
    return "".join(map(sign, dotted.replace(" ", "·") if every_space else dotted))


def share(value: float | None) -> str:
    """To a tenth of a per cent. Only all is 100%."""
    if value is None:
        return UNKNOWN
    return f"{value if value >= 1 else min(value, 0.999):.1%}"


def where(section: str, message: int | None) -> str:
    return section if message is None else f"{section}, message {message}"


def both_sides(cause: Cause, before: str, after: str) -> list[str]:
    sides = (("before:", before), ("after: ", after))
    return [f"  {name} {visible(text, every_space=cause in _ABOUT_SPACES)}" for name, text in sides]


def finding_lines(finding: Finding, *, advise: bool) -> list[str]:
    loss = f"{whole(finding.reread_tokens)} tokens re-read, {dollars(finding.cost)}"
    if _is_predicted(finding):
        loss += " (predicted)"
    size = f"{whole(finding.prompt_tokens)} tokens"
    head = f"{_subject(finding)}: {finding.kind}, {finding.cause}"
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
        pause = "" if idle is None else f", {_span(idle)} after request {finding.previous}"
        lines = [f"{head}{pause}", f"  {whole(finding.cached_tokens)} of {size} cached; {loss}"]
    else:
        lines = [head, *([f"  a prompt of {size}; {loss}"] if finding.reread_tokens else [])]
    if finding.log:
        when = f", at {finding.time[:16].replace('T', ' ')} UTC" if finding.time else ""
        lines.append(f"  in:     {finding.log}{when}")
    lines += [f"  why:    {finding.detail}"] if finding.detail else []
    return [*lines, f"  fix:    {finding.advice}"] if advise else lines


def explanation_blocks(explanation: Explanation, *, every: bool = False) -> Iterator[Block]:
    yield Lines([*_bill(explanation), *_shares(explanation)])
    if explanation.findings:
        yield _causes(explanation)
        yield from (_every if every else _dearest)(explanation)
    if explanation.findings and len(explanation.depths) > 1:
        yield _depths(explanation)
    for agent, family in explanation.unexplained[:_AGENTS_SHOWN]:
        caption = f"Where the log does not show why, a recording of {agent} will:"
        yield Preformatted(how_to_record(agent, family), caption)
    if explanation.keys is not None:
        yield Heading("Prefix hashes: the parameters, then with the tools, then with each message")
        yield Lines([f"{index}: {' '.join(keys)}" for index, keys in enumerate(explanation.keys)])


def _is_predicted(finding: Finding) -> bool:
    return isinstance(finding, Break | MarkerWarning) and finding.predicted


def _subject(finding: Finding) -> str:
    call = f" ({finding.trial}, call {finding.call})" if finding.trial else ""
    return f"Request {finding.request}{call}"


def _bill(found: Explanation) -> Iterator[str]:
    logs = f" of {plural(found.logs, 'log')}" if found.logs > 1 else ""
    named = listed(found.models) if len(found.models) <= 3 else plural(len(found.models), "model")
    models = f", to {named}" if named not in ("", DEFAULT_MODEL) else ""
    counts = f"{plural(found.requests, 'request')} in {plural(found.conversations, 'conversation')}"
    yield f"{counts}{logs}{models}."
    cost, lost = found.spent.cost, found.lost_cost
    paid = found.spent.paid_calls
    bill = f"The bill{f' for {whole(paid)} of them' * (paid < found.requests)}: {dollars(cost)}."
    if cost and lost:
        part = f", or {percent(lost / cost)} of it" if lost <= cost else ""
        yield f"{bill} Lost on reading again what had been sent: {dollars(lost)}{part}."
    elif cost is not None:
        yield bill
    elif lost:
        yield f"Lost on reading again what had been sent: {dollars(lost)}. The bill is not known."
    if unpriced := [model or "a request with no model" for model in found.spent.unpriced]:
        yield (
            f"No rates are known for {listed(unpriced)}. Give them with --prices, "
            "or borrow those of a --model or a --provider."
        )


def _shares(found: Explanation) -> Iterator[str]:
    if found.append_share is not None and found.appends is not None:
        yield (
            f"Pure appends: {whole(found.appends)} of {whole(found.appends + len(found.breaks))} "
            f"follow-up requests ({percent(found.append_share)}). "
            f"Breaks: {whole(len(found.breaks))}, "
            f"or {found.breaks_per_100_calls:.1f} per 100 calls."
        )
    elif not found.logs:
        yield "No request continues another, so there is nothing to break."
    warnings = f" Warnings: {whole(len(found.warnings))}." if found.warnings else ""
    if found.uncached_share is None:
        yield (
            "No cache usage was recorded, so this is structure only: misses cannot be seen."
            + warnings
        )
        return
    some = found.calls_with_usage < found.requests
    among = f" of the {plural(found.calls_with_usage, 'call')} with usage" if some else ""
    breaks = f" Breaks: {whole(len(found.breaks))}." if found.logs else ""
    yield (
        f"Uncached: {share(found.uncached_share)} of the prompt tokens{among}.{breaks} "
        f"Misses: {whole(len(found.misses))}.{warnings}"
    )
    if found.logs and found.explained_share is not None:
        yield f"A cause is known for {percent(found.explained_share)} of the dollars lost."
    unexplained = found.requests > found.conversations and not (found.breaks or found.warnings)
    if found.uncached_share == 1 and unexplained:
        yield (
            "No call read anything from the cache. Check that the prompts reach the provider's "
            "minimum, and that they carry cache_control markers if it needs them."
        )


def _causes(explanation: Explanation) -> Table:
    rows = [
        [each.cause, each.kind, whole(each.calls), whole(each.reread_tokens), dollars(each.cost)]
        for each in explanation.causes
    ]
    notes = ["Cost is what the re-read tokens cost above cached ones."]
    if explanation.rewritten_cost:
        full = dollars(explanation.rewritten_cost)
        notes.append(f"At full price, and with each small shortfall, `spend` makes that {full}.")
    elif not explanation.logs:
        notes[0] += f" The cache rule is that of {explanation.provider}."
    if any(map(_is_predicted, explanation.findings)):
        notes.append("Where usage is missing, tokens and cost are predicted by the simulator.")
    kinds = {each.kind for each in explanation.causes}
    notes[:0] = [f"{kind}: {meaning}." for kind, meaning in _KINDS.items() if kind in kinds]
    return Table(["cause", "kind", "calls", "re-read tokens", "cost"], rows, 2, notes=notes)


def _every(explanation: Explanation) -> Iterator[Block]:
    advised: set[Cause] = set()
    for finding in explanation.findings:
        yield Lines(finding_lines(finding, advise=finding.cause not in advised))
        advised.add(finding.cause)


def _dearest(explanation: Explanation) -> Iterator[Block]:
    """The dearest finding of each cause in each place, and a line for its repeats."""
    alike: dict[Hashable, list[Finding]] = defaultdict(list)
    for finding in explanation.findings:
        alike[finding.cause, isinstance(finding, Break) and finding.section].append(finding)
    groups = sorted(alike.values(), key=weight, reverse=True)
    advised: set[Cause] = set()
    for group in groups[:_SHOWN]:
        dearest = max(group, key=lambda finding: weight([finding]))
        lines = finding_lines(dearest, advise=dearest.cause not in advised)
        advised.add(dearest.cause)
        if rest := [finding for finding in group if finding is not dearest]:
            lines.append(f"  {_repeats(rest, explanation.logs)}")
        yield Lines(lines)
    if folded := len(explanation.findings) - len(groups[:_SHOWN]):
        yield Lines([f"{plural(folded, 'more finding')} folded away: --all lists every one."])


def _repeats(rest: list[Finding], logs: int) -> str:
    numbers = listed([str(finding.request) for finding in rest], _NUMBERS_SHOWN)
    places = f"request{'s' * (len(rest) > 1)} {numbers}"
    if logs > 1:
        places = f"{whole(len(rest))} more, in {plural(len({each.log for each in rest}), 'log')}"
    return f"again:  {places}; {whole(total_tokens(rest))} tokens, {dollars(total_cost(rest))}"


def _depths(explanation: Explanation) -> Table:
    ends = dict(pairwise(DEPTHS))
    total = sum(depth.reread_tokens for depth in explanation.depths)
    rows = []
    for depth in explanation.depths:
        start, end = depth.from_tokens, ends.get(depth.from_tokens)
        band = f"{whole(start)} to {whole(end)}" if end else f"over {whole(start)}"
        part = percent(depth.reread_tokens / total if total else 0)
        rows.append([band, *map(whole, (depth.calls, depth.breaks, depth.reread_tokens)), part])
    return Table(["prompt tokens", "calls", "breaks", "re-read tokens", "share"], rows)


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:,.0f} min" if seconds < 7_200 else f"{seconds / 3_600:,.1f} h"
