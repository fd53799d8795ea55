"""An explanation in words and tables."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from outlast.diagnosis.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.findings import DEPTHS, Break, Explanation, Finding, Miss
from outlast.display.document import Block, Heading, Lines, Table
from outlast.display.figures import UNKNOWN, dollars, percent, plural, whole

_SIGNS = {"\n": "↵", "\r": "␍", "\t": "→"}
_ODD_SPACES = re.compile(r" {2,}| (?=$|[\r\n\t])|^ ")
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
    call = f" ({finding.trial}, call {finding.call})" if finding.trial else ""
    subject = f"Request {finding.request}{call}"
    loss = f"{whole(finding.reread_tokens)} tokens re-read, {dollars(finding.cost)}"
    size = f"{whole(finding.prompt_tokens)} tokens"
    if isinstance(finding, Break):
        lines = [
            f"{subject}: break, {finding.cause}, in {where(finding.section, finding.message)}",
            f"  {percent(finding.position)} of the way into {size}; "
            f"{loss}{' (predicted)' if finding.predicted else ''}",
            *both_sides(finding.cause, finding.before, finding.after),
        ]
    else:
        assert isinstance(finding, Miss)
        idle = finding.idle_seconds
        pause = "" if idle is None else f", {_span(idle)} after request {finding.previous}"
        lines = [
            f"{subject}: miss, {finding.cause}{pause}",
            f"  {whole(finding.cached_tokens)} of {size} cached; {loss}",
        ]
    return [*lines, f"  fix:    {finding.advice}"] if advise else lines


def explanation_blocks(explanation: Explanation) -> Iterator[Block]:
    if explanation.keys is not None:
        yield Heading("Prefix hashes: the parameters, then with the tools, then with each message")
        yield Lines([f"{index}: {' '.join(keys)}" for index, keys in enumerate(explanation.keys)])
    advised: set[Cause] = set()
    for finding in explanation.findings:
        yield Lines(finding_lines(finding, advise=finding.cause not in advised))
        advised.add(finding.cause)
    yield Lines(list(_summary(explanation)))
    if explanation.findings:
        yield _causes(explanation)
        yield _depths(explanation)


def _summary(explanation: Explanation) -> Iterator[str]:
    found = explanation
    yield f"{plural(found.requests, 'request')} in {plural(found.conversations, 'conversation')}."
    if found.append_share is None:
        yield "No request continues another, so there is nothing to break."
    else:
        yield (
            f"Pure appends: {whole(found.appends)} of {whole(found.appends + len(found.breaks))} "
            f"follow-up requests ({percent(found.append_share)}). "
            f"Breaks: {whole(len(found.breaks))}, "
            f"or {found.breaks_per_100_calls:.1f} per 100 calls."
        )
    if found.uncached_share is None:
        yield "No cache usage was recorded, so this is structure only: misses cannot be seen."
        return
    some = found.calls_with_usage < found.requests
    among = f" of the {plural(found.calls_with_usage, 'call')} with usage" if some else ""
    yield (
        f"Uncached: {share(found.uncached_share)} of the prompt tokens{among}. "
        f"Misses: {whole(len(found.misses))}."
    )
    if found.uncached_share == 1 and found.appends:
        yield (
            "No call read anything from the cache. Check that the prompts reach the provider's "
            "minimum, and that they carry cache_control markers if it needs them."
        )


def _causes(explanation: Explanation) -> Table:
    totals = explanation.causes
    rows = [
        [total.cause, whole(total.calls), whole(total.reread_tokens), dollars(total.cost)]
        for total in totals
    ]
    notes = [f"Cost is what the re-read tokens cost above cached ones, on {explanation.provider}."]
    if any(found.predicted for found in explanation.breaks):
        notes.append("Where usage is missing, tokens and cost are predicted by the simulator.")
    if len(explanation.findings) > len(totals):
        notes.append(f"Start with {totals[0].cause}: {ADVICE[totals[0].cause]}")
    return Table(["cause", "calls", "re-read tokens", "cost"], rows, notes=notes)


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
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
