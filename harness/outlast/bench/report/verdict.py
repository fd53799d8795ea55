"""Puts the verdict into sentences: which arm to ship, what it saves and what it gives up.

`analysis` has already chosen the winner. Three kinds of arm may do better and still not win. A
lossy arm drops text that the agent may need. A forgetful arm loses something that a call needed,
forgets a user message, or keeps too little. A summariser is passed over if it is too aggressive.
"""

from collections.abc import Callable, Iterator, Sequence

from outlast.bench.analysis.arm_totals import ArmTotals, arm_totals
from outlast.bench.analysis.cause_comparison import largest_difference
from outlast.bench.analysis.causes import CAUSES
from outlast.bench.analysis.comparison import Ratio
from outlast.bench.analysis.eligibility import is_yardstick
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison
from outlast.bench.report.caveats import SAME_OPENING
from outlast.bench.report.losses import (
    break_even_phrase,
    disqualification_clause,
    dropped_text_clause,
    in_words,
    passed_over_clause,
    what_the_winner_gives_up,
)
from outlast.bench.report.ratios import format_interval
from outlast.io.write.formatting import count, dollars, listed, percent, plural

_MAX_ARMS_NAMED = 3
_MAX_OVERALL_NOTES = 6
_MAX_PLACES_NAMED = 20


def verdict_lines(compared: ArmComparison) -> list[str]:
    """Return the verdict on one comparison, line by line."""
    first, *rest = _sentences(compared)
    return [f"Verdict: {first}", *rest]


def overall_lines(
    comparisons: Sequence[ArmComparison], scenarios: Sequence[ArmComparison]
) -> list[str]:
    """Return the verdict over several providers, or over scenarios that cannot be totalled.

    If `comparisons` are totals, `scenarios` are the comparisons that they add up.
    """
    parts = ("scenario", "provider")
    varying_parts = [
        part for part in parts if len({getattr(compared, part) for compared in comparisons}) > 1
    ]

    def place(compared: ArmComparison) -> str:
        return "/".join(getattr(compared, part) for part in varying_parts)

    places_by_winner: dict[str, list[str]] = {}
    for compared in comparisons:
        places_by_winner.setdefault(_winner_label(compared), []).append(place(compared))
    winners = [set(compared.verdict.cheapest) for compared in comparisons]
    if overall := sorted(set.intersection(*winners)):
        verb = "wins" if len(overall) == 1 else "tie"
        lines = [f"Verdict: {listed(overall)} {verb} {_extent_phrase(overall, scenarios)}."]
    elif len({frozenset(compared.arms) for compared in comparisons}) > 1:
        lines = ["Verdict: each scenario has its own, as they ran different arms."]
    elif any(winners) and not set.intersection(*filter(None, winners)):
        lines = ["Verdict: the winner changes."]
    else:
        lines = ["Verdict: no arm wins throughout."]
    if len(places_by_winner) > 1:
        for winner, where in places_by_winner.items():
            lines.append(f"On {listed(where, _MAX_PLACES_NAMED)}: {winner}.")
    # Each arm gets one note. Going backwards leaves it the note of the first comparison.
    notes = {
        arm: f"On {place(compared)}, {line}"
        for compared in reversed(comparisons)
        for arm, line in _loss_notes(compared)
    }
    lines += [notes[arm] for arm in sorted(notes)[:_MAX_OVERALL_NOTES]]
    return lines + _cut_short_notes(comparisons)


def _extent_phrase(winners: Sequence[str], scenarios: Sequence[ArmComparison]) -> str:
    """Return "throughout" if the arms win every scenario, and otherwise say where they do not."""
    exceptions = [
        f"{compared.scenario}/{compared.provider}"
        for compared in scenarios
        if not set(winners) <= set(compared.verdict.cheapest)
    ]
    if not exceptions:
        return "throughout"
    return f"in total on every provider, but not on {listed(exceptions, _MAX_ARMS_NAMED)}"


def _loss_notes(compared: ArmComparison) -> Iterator[tuple[str, str]]:
    """Yield an arm's name and a sentence, for each arm that does well by giving something up."""
    verdict = compared.verdict
    if verdict.winner and verdict.may_drop_because:
        winner = ArmTotals(compared, verdict.winner)
        verb = "summarises" if winner.is_summariser else "drops"
        sentence = f"{winner.arm} {verb} {listed(in_words(winner.dropped))}"
        if break_even := winner.break_even():
            sentence += f", and {break_even_phrase(break_even)} would cancel its saving"
        if verdict.lossless:
            sentence += f"; the best arm that drops nothing is {verdict.lossless}"
        yield verdict.winner, f"{sentence}."
    for names, objection, _ in _barred_arms(compared):
        for name in names:
            yield name, _barred_line(ArmTotals(compared, name), objection)


def _barred_arms(
    compared: ArmComparison,
) -> list[tuple[Sequence[str], Callable[[ArmTotals], str], str]]:
    """Return each kind of arm that does better and may not win: the names, why not, and how."""
    verdict = compared.verdict
    return [
        (verdict.passed_over, passed_over_clause, "summarising more aggressively"),
        (verdict.lossy, dropped_text_clause, "dropping text"),
        (verdict.forgetful, disqualification_clause, "forgetting"),
    ]


def _winner_label(compared: ArmComparison) -> str:
    cheapest = compared.verdict.cheapest
    if not cheapest:
        return "no winner"
    return f"{listed(cheapest)} (tie)" if len(cheapest) > 1 else cheapest[0]


def _sentences(compared: ArmComparison) -> Iterator[str]:
    """Yield the verdict's sentences. The first one continues from "Verdict: "."""
    verdict = compared.verdict
    arms = _competitors(compared)
    judged = [arm for arm in arms if not arm.cut_short]
    if not judged:
        why = "no trial ran to its end" if arms else f"{compared.yardstick} is only a yardstick"
        yield f"none, as {why}."
        return
    if not any(arm.total("steps_completed") for arm in judged):
        yield "none, as the very first step does not fit. Try a larger --context-limit."
    elif len(judged) == 1:
        ran = "ran" if len(arms) == 1 else "ran to its end"
        outcome = _endurance_phrase(judged) + disqualification_clause(judged[0])
        yield f"only {judged[0].arm} {ran}: it {outcome}."
        if len(arms) == 1 and judged[0].arm not in PREFIX:
            yield "To compare it with sending everything, add --arm prefix."
    else:
        if verdict.winner:
            yield from _recommendation(ArmTotals(compared, verdict.winner))
        elif verdict.outlasted:
            yield from _stop_early_or_lose(ArmTotals(compared, verdict.outlasted))
        elif verdict.contenders:
            yield "the cheapest is unknown, as some replies did not report their cached tokens."
        else:
            yield "no winner, as every arm that completes a step loses or forgets something."
        if verdict.contenders and not all(arm.finished for arm in arms):
            yield _longest_sentence(compared)
        yield from _alternatives(compared)
    if switch := compared.price_switch:
        price = f"{'above' if switch.above else 'below'} {dollars(switch.cached_price)} a million"
        yield f"{switch.arm} would be cheaper with cached tokens {price}."
    yield from _cut_short_notes([compared])


def _stop_early_or_lose(outlasted: ArmTotals) -> Iterator[str]:
    """Yield the choice that is left when only arms that may not win finish."""
    yield "no winner, as only arms that give up too much finish."
    yield (
        f"The choice is between stopping early with {outlasted.arm}, which "
        f"{_endurance_phrase([outlasted])}, and accepting the losses below. A larger window or "
        "another arm may avoid both."
    )


def _competitors(compared: ArmComparison) -> list[ArmTotals]:
    """Return the arms that compete, which are all but the hindsight arm."""
    return [arm for arm in arm_totals(compared) if not is_yardstick(arm.arm)]


def _recommendation(winner: ArmTotals) -> Iterator[str]:
    """Yield the recommendation, with what the winner saves and gives up, and what ties with it."""
    compared = winner.compared
    verdict = compared.verdict
    base = ArmTotals(compared, compared.baseline)
    ratio = winner.to_baseline.ratio
    tied = [ArmTotals(compared, arm) for arm in verdict.cheapest if arm != winner.arm]
    tied_ratios = (arm.versus(winner) for arm in tied)
    close = all(tied_ratio is None or tied_ratio.close for tied_ratio in tied_ratios)
    within = "within 2%" if close else "within the noise"
    if len(verdict.cheapest) == len(_competitors(compared)):
        yield f"a tie, so keep {winner.arm}. The arms are all equally cheap, {within}."
    elif winner.arm == base.arm:
        unless = " without giving something up" if verdict.lossy or verdict.forgetful else ""
        yield f"keep {winner.arm}. No other arm does clearly better{unless}."
    elif ratio is None:
        yield f"ship {winner.arm}. It is the only arm that lasts and may win."
    else:
        saving = f"{_cost_phrase(ratio, base)} {_scope_phrase(winner, base)}"
        yield f"ship {winner.arm}. It {saving}{_totals_clause(winner)}."
    if break_even := winner.break_even():
        yield f"Break-even: {break_even_phrase(break_even)} would cancel that saving."
    start = getattr(winner.to_baseline, f"cheaper_from_{compared.unit}")
    if start and start > 2:
        yield f"It is cheaper than {base.arm} from {compared.unit} {start:,} on."
    if ratio and ratio.unsure and not ratio.tie:
        scenarios = len({trial.scenario for trial in winner.trials})
        yield f"That is the total of {scenarios} scenarios: too few to promise it for other work."
    if winner.arm != base.arm and ratio and not ratio.tie:
        yield from _largest_difference(winner, base)
    yield from _unequal_openings(winner)
    yield from what_the_winner_gives_up(winner)
    if tied and winner.arm != base.arm and len(verdict.cheapest) < len(_competitors(compared)):
        verb = "ties" if len(tied) == 1 else "tie"
        yield f"{listed([arm.arm for arm in tied])} {verb} with it, {within}."


def _largest_difference(winner: ArmTotals, base: ArmTotals) -> Iterator[str]:
    """Yield a sentence on the cause whose cost differs most, if costs are known by cause."""
    if difference := largest_difference(winner.by_case, base.by_case):
        cause, cost, base_cost = difference
        scope = "The" if winner.finished and base.finished else "Over the work that both did, the"
        subject = f"tokens {CAUSES[cause]}" if cause.startswith("rewritten") else CAUSES[cause]
        yield (
            f"{scope} largest difference is in {subject}: "
            f"{dollars(cost)} against {dollars(base_cost)}."
        )


def _unequal_openings(winner: ArmTotals) -> Iterator[str]:
    """Yield a sentence if the winner starts from a smaller system prompt and tools than a rival."""
    arms = _competitors(winner.compared)
    scripted = next(filter(None, (arm.mean("scenario_opening_tokens") for arm in arms)), None)
    if scripted is None:
        return
    openings = {arm.arm: arm.mean("opening_tokens") or scripted for arm in arms}
    rival = max(openings, key=lambda arm: openings[arm])
    head_start = round(openings[rival] - openings[winner.arm])
    if head_start > SAME_OPENING:
        yield (
            f"{winner.arm} sends {head_start:,} fewer tokens of system prompt and tools than "
            f"{rival}. That lowers its cost, and has nothing to do with how it handles context."
        )


def _alternatives(compared: ArmComparison) -> Iterator[str]:
    """Yield sentences on the best lossless arm, and on arms that do better but may not win."""
    verdict = compared.verdict
    if verdict.may_drop_because and verdict.lossless:
        lossless = ArmTotals(compared, verdict.lossless)
        base = ArmTotals(compared, compared.baseline)
        phrases = []
        if lossless.arm != base.arm and lossless.to_baseline.ratio:
            phrases.append(_cost_phrase(lossless.to_baseline.ratio, base))
        if not lossless.finished:
            phrases.append(_endurance_phrase([lossless]))
        which = f", which {' and '.join(phrases)}" if phrases else ""
        yield f"The best arm that drops nothing is {lossless.arm}{which}."
    for names, objection, means in _barred_arms(compared):
        for name in names[:_MAX_ARMS_NAMED]:
            yield _barred_line(ArmTotals(compared, name), objection)
        if rest := names[_MAX_ARMS_NAMED:]:
            yield f"{listed(rest)} also did better by {means}."


def _longest_sentence(compared: ArmComparison) -> str:
    arms = _competitors(compared)
    base = ArmTotals(compared, compared.baseline)
    longest = [arm for arm in arms if arm.arm in compared.verdict.longest]
    if len(longest) == len(arms):
        return f"Every arm {_endurance_phrase(longest)}."
    verb = "lasts longest: it" if len(longest) == 1 else "last longest: each"
    sentence = f"{listed([arm.arm for arm in longest])} {verb} {_endurance_phrase(longest)}"
    if max(arm.length for arm in arms if not arm.cut_short) > max(arm.length for arm in longest):
        sentence = f"Of the arms that may win, {sentence}"
    if base.arm not in compared.verdict.longest and not (base.finished or base.cut_short):
        sentence += f"; {base.arm} {_endurance_phrase([base])}"
    return f"{sentence}."


def _barred_line(arm: ArmTotals, objection: Callable[[ArmTotals], str]) -> str:
    """Return how an arm beats the winner, why it may not win, and its saving's break-even."""
    verdict = arm.compared.verdict
    rival = ArmTotals(arm.compared, verdict.winner or verdict.outlasted or arm.compared.baseline)
    ratio = arm.versus(rival)
    phrases = []
    if ratio and ratio.value < 1 and (not ratio.tie or arm.arm in verdict.passed_over):
        phrases.append(_cost_phrase(ratio, rival))
    if not phrases or arm.length > rival.length:
        phrases.insert(0, _endurance_phrase([arm]))
    line = f"{arm.arm} {' and '.join(phrases)}{objection(arm)}."
    break_even = arm.break_even(rival)
    return f"{line} Break-even: {break_even_phrase(break_even)}." if break_even else line


def _cut_short_notes(comparisons: Sequence[ArmComparison]) -> list[str]:
    cut = sorted({arm for compared in comparisons for arm in compared.verdict.cut_short})
    return [f"This leaves out trials that were cut short: {listed(cut)}."] if cut else []


def _endurance_phrase(arms: Sequence[ArmTotals]) -> str:
    """Return how long the arms last, such as "finishes all 5 turns" or "is exhausted at turn 4"."""
    compared = arms[0].compared
    unit = compared.unit
    lengths = sorted({arm.length for arm in arms})
    if all(arm.finished for arm in arms):
        if compared.scenario is None:
            return "finishes every scenario"
        return f"finishes {'all' if lengths[0] > 2 else 'its'} {plural(lengths[0], unit)}"
    ends = {getattr(trial, f"exhausted_{unit}") for arm in arms for trial in arm.trials}
    if len(ends) == 1 and compared.scenario and None not in ends:
        return f"is exhausted at {unit} {ends.pop():,}"
    span = f"{count(lengths[0])} to " if len(lengths) > 1 else ""
    return f"completes {span}{plural(lengths[-1], unit)}"


def _cost_phrase(ratio: Ratio, rival: ArmTotals) -> str:
    """Return a phrase such as "costs 52% less than prefix". Without prices, it counts tokens."""
    has_prices = rival.compared.verdict.measure == "work_cost"
    verb = "costs" if has_prices else "needs"
    if ratio.tie:
        return f"{verb} about the same as {rival.arm}"
    if ratio.value < 1:
        size = percent(1 - ratio.value)
        direction = "less" if has_prices else "fewer uncached tokens"
    else:
        size = f"{ratio.value - 1:,.0%}"
        direction = "more" if has_prices else "more uncached tokens"
    interval = f" ({format_interval(ratio)}×)" if format_interval(ratio) else ""
    return f"{verb} {size} {direction} than {rival.arm}{interval}"


def _totals_clause(arm: ArmTotals) -> str:
    """Return ": $1 against $2" if the arm and the baseline both finished, and so did equal work."""
    base = ArmTotals(arm.compared, arm.compared.baseline)
    cost, base_cost = arm.total("cost"), base.total("cost")
    if arm.finished and base.finished and cost and base_cost:
        return f": {dollars(cost)} against {dollars(base_cost)}"
    return ""


def _scope_phrase(arm: ArmTotals, base: ArmTotals) -> str:
    """Return the phrase that says over which work the arm is compared with the baseline."""
    if arm.finished and base.finished:
        return "for the same work"
    if len(arm.played) > 1:
        return "over the steps that both completed"
    steps = arm.to_baseline.steps
    by_turn = not arm.compared.by_step and steps == min(arm.length, base.length)
    return f"over the {plural(steps, 'turn' if by_turn else 'step')} that both completed"
