"""The verdict in plain words."""

from collections.abc import Iterator, Sequence

from outlast.bench.analysis.arm_totals import ArmTotals, arm_totals
from outlast.bench.analysis.comparison import Ratio
from outlast.bench.analysis.eligibility import is_yardstick
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison
from outlast.bench.report.columns import bounds
from outlast.bench.report.losses import flaws, what_the_winner_gives_up, why_it_may_not_drop
from outlast.io.write.figures import count, dollars, listed, percent, plural

_MOST_NAMED = 3


def verdict_lines(compared: ArmComparison) -> list[str]:
    first, *rest = _sentences(compared)
    return [f"Verdict: {first}", *rest]


def overall_lines(comparisons: Sequence[ArmComparison]) -> list[str]:
    """The verdict on several providers, or on scenarios that cannot be totalled."""
    parts = ("scenario", "provider")
    several = [part for part in parts if len({getattr(each, part) for each in comparisons}) > 1]

    def place(compared: ArmComparison) -> str:
        return "/".join(getattr(compared, part) for part in several)

    places: dict[str, list[str]] = {}
    for compared in comparisons:
        places.setdefault(winner_in_brief(compared), []).append(place(compared))
    winners = [set(compared.verdict.cheapest) for compared in comparisons]
    if always := sorted(set.intersection(*winners)):
        lines = [f"Verdict: {listed(always)} {'wins' if len(always) == 1 else 'tie'} throughout."]
    elif len({frozenset(compared.arms) for compared in comparisons}) > 1:
        lines = ["Verdict: each scenario has its own, as they ran different arms."]
    elif any(winners) and not set.intersection(*filter(None, winners)):
        lines = ["Verdict: the winner changes."]
    else:
        lines = ["Verdict: no arm wins throughout."]
    if len(places) > 1:
        lines += [f"On {listed(where, 20)}: {winner}." for winner, where in places.items()]
    others = {
        arm: f"On {place(each)}, {line}"
        for each in comparisons[::-1]
        for arm, line in _others_by_name(each)
    }
    lines += [others[arm] for arm in sorted(others)[: 2 * _MOST_NAMED]]
    return lines + _incomplete(comparisons)


def _others_by_name(compared: ArmComparison) -> Iterator[tuple[str, str]]:
    verdict = compared.verdict
    if verdict.winner and verdict.may_drop_because:
        drops = f"{verdict.winner} drops {listed(ArmTotals(compared, verdict.winner).dropped)}"
        whole = f"; the best arm that drops nothing is {verdict.lossless}" * bool(verdict.lossless)
        yield verdict.winner, f"{drops}{whole}."
    for names, but in ((verdict.lossy, why_it_may_not_drop), (verdict.forgetful, flaws)):
        for arm in (ArmTotals(compared, name) for name in names):
            yield arm.arm, f"{_feats(arm)}{but(arm)}."


def winner_in_brief(compared: ArmComparison) -> str:
    cheapest = compared.verdict.cheapest
    return listed(cheapest) + " (tie)" * (len(cheapest) > 1) if cheapest else "no winner"


def _sentences(compared: ArmComparison) -> Iterator[str]:
    verdict, arms = compared.verdict, _entrants(compared)
    judged = [arm for arm in arms if not arm.cut_short]
    if not judged:
        why = "no trial ran to its end" if arms else f"{compared.yardstick} is only a yardstick"
        yield f"none, as {why}."
        return
    if not any(arm.total("steps_completed") for arm in judged):
        yield "none, as the very first step does not fit. Try a larger --context-limit."
    elif len(judged) == 1:
        ran = "ran" if len(arms) == 1 else "ran to its end"
        yield f"only {judged[0].arm} {ran}: it {_lasting(judged)}{flaws(judged[0])}."
        if len(arms) == 1 and judged[0].arm not in PREFIX:
            yield "To compare it with sending everything, add --arm prefix."
    else:
        if verdict.winner:
            yield from _what_to_ship(ArmTotals(compared, verdict.winner))
        elif verdict.contenders:
            yield "the cheapest is unknown, as some replies did not report their cached tokens."
        else:
            yield "no winner, as every arm that completes a step loses or forgets something."
        if verdict.contenders and not all(arm.finished for arm in arms):
            yield _longest(compared)
        yield from _the_others(compared)
    if switch := compared.price_switch:
        price = f"{'above' if switch.above else 'below'} {dollars(switch.cached_price)} a million"
        yield f"{switch.arm} would be cheaper with cached tokens {price}."
    yield from _incomplete([compared])


def _entrants(compared: ArmComparison) -> list[ArmTotals]:
    return [arm for arm in arm_totals(compared) if not is_yardstick(arm.arm)]


def _what_to_ship(winner: ArmTotals) -> Iterator[str]:
    compared, verdict = winner.compared, winner.compared.verdict
    base, ratio = ArmTotals(compared, compared.baseline), winner.to_baseline.ratio
    tied = [ArmTotals(compared, arm) for arm in verdict.cheapest if arm != winner.arm]
    close = all((each := arm.versus(winner)) is None or each.close for arm in tied)
    within = "within 2%" if close else "within the noise"
    if len(verdict.cheapest) == len(_entrants(compared)):
        yield f"a tie, so keep {winner.arm}. The arms are all equally cheap, {within}."
    elif winner.arm == base.arm:
        unless = " without giving something up" * bool(verdict.lossy or verdict.forgetful)
        yield f"keep {winner.arm}. No other arm does clearly better{unless}."
    elif ratio is None:
        yield f"ship {winner.arm}. It is the only arm that lasts and forgets nothing."
    else:
        yield f"ship {winner.arm}. It {_costs(ratio, base)} {_over(winner, base)}{_sums(winner)}."
    start = getattr(winner.to_baseline, f"cheaper_from_{compared.unit}")
    if start and start > 2:
        yield f"It is cheaper than {base.arm} from {compared.unit} {start:,} on."
    if ratio and ratio.unsure and not ratio.tie:
        scenarios = len({trial.scenario for trial in winner.trials})
        yield f"That is the total of {scenarios} scenarios: too few to promise it for other work."
    yield from what_the_winner_gives_up(winner)
    if tied and winner.arm != base.arm and len(verdict.cheapest) < len(_entrants(compared)):
        verb = "ties" if len(tied) == 1 else "tie"
        yield f"{listed([arm.arm for arm in tied])} {verb} with it, {within}."


def _the_others(compared: ArmComparison) -> Iterator[str]:
    verdict = compared.verdict
    if verdict.may_drop_because and verdict.lossless:
        whole, base = ArmTotals(compared, verdict.lossless), ArmTotals(compared, compared.baseline)
        ratio = whole.to_baseline.ratio if whole.arm != base.arm else None
        feats = [_costs(ratio, base)] if ratio else []
        feats += [] if whole.finished else [_lasting([whole])]
        which = f", which {' and '.join(feats)}" if feats else ""
        yield f"The best arm that drops nothing is {whole.arm}{which}."
    for names, but, how in (
        (verdict.lossy, why_it_may_not_drop, "dropping text"),
        (verdict.forgetful, flaws, "forgetting"),
    ):
        for arm in (ArmTotals(compared, name) for name in names[:_MOST_NAMED]):
            yield f"{_feats(arm)}{but(arm)}."
        if more := names[_MOST_NAMED:]:
            yield f"{listed(more)} also did better by {how}."


def _longest(compared: ArmComparison) -> str:
    arms, base = _entrants(compared), ArmTotals(compared, compared.baseline)
    longest = [arm for arm in arms if arm.arm in compared.verdict.longest]
    if len(longest) == len(arms):
        return f"Every arm {_lasting(longest)}."
    verb = "lasts longest: it" if len(longest) == 1 else "last longest: each"
    sentence = f"{listed([arm.arm for arm in longest])} {verb} {_lasting(longest)}"
    if max(arm.length for arm in arms if not arm.cut_short) > max(arm.length for arm in longest):
        sentence = f"Of the arms that may win, {sentence}"
    if base.arm not in compared.verdict.longest and not (base.finished or base.cut_short):
        sentence += f"; {base.arm} {_lasting([base])}"
    return f"{sentence}."


def _feats(arm: ArmTotals) -> str:
    """How it does better than the winner."""
    rival = ArmTotals(arm.compared, arm.compared.verdict.winner or arm.compared.baseline)
    ratio = arm.versus(rival)
    feats = [_costs(ratio, rival)] if ratio and ratio.value < 1 and not ratio.tie else []
    if not feats or arm.length > rival.length:
        feats.insert(0, _lasting([arm]))
    return f"{arm.arm} {' and '.join(feats)}"


def _incomplete(comparisons: Sequence[ArmComparison]) -> list[str]:
    cut = sorted({arm for compared in comparisons for arm in compared.verdict.cut_short})
    return [f"This leaves out trials that were cut short: {listed(cut)}."] if cut else []


def _lasting(arms: Sequence[ArmTotals]) -> str:
    compared = arms[0].compared
    unit, lengths = compared.unit, sorted({arm.length for arm in arms})
    if all(arm.finished for arm in arms):
        if compared.scenario is None:
            return "finishes every scenario"
        return f"finishes {'all' if lengths[0] > 2 else 'its'} {plural(lengths[0], unit)}"
    ends = {getattr(trial, f"exhausted_{unit}") for arm in arms for trial in arm.trials}
    if len(ends) == 1 and compared.scenario and None not in ends:
        return f"is exhausted at {unit} {ends.pop():,}"
    span = f"{count(lengths[0])} to " if len(lengths) > 1 else ""
    return f"completes {span}{plural(lengths[-1], unit)}"


def _costs(ratio: Ratio, rival: ArmTotals) -> str:
    verb = "costs" if rival.compared.verdict.measure == "work_cost" else "needs"
    return f"{verb} {_against(ratio, rival)}"


def _sums(arm: ArmTotals) -> str:
    """Where the table's own figures are for the same work."""
    pair = arm, ArmTotals(arm.compared, arm.compared.baseline)
    ours, theirs = (each.total("cost") if each.finished else None for each in pair)
    return f": {dollars(ours)} against {dollars(theirs)}" if ours and theirs else ""


def _against(ratio: Ratio, rival: ArmTotals) -> str:
    """Such as `52% less than prefix`."""
    if ratio.tie:
        return f"about the same as {rival.arm}"
    size = percent(1 - ratio.value) if ratio.value < 1 else f"{ratio.value - 1:,.0%}"
    spread = f" ({bounds(ratio)}×)" if bounds(ratio) else ""
    if rival.compared.verdict.measure == "work_cost":
        return f"{size} {'less' if ratio.value < 1 else 'more'} than {rival.arm}{spread}"
    return (
        f"{size} {'fewer' if ratio.value < 1 else 'more'} uncached tokens than {rival.arm}{spread}"
    )


def _over(arm: ArmTotals, base: ArmTotals) -> str:
    if arm.finished and base.finished:
        return "for the same work"
    if len(arm.played) > 1:
        return "over the steps that both completed"
    steps = arm.to_baseline.steps
    by_turn = not arm.compared.by_step and steps == min(arm.length, base.length)
    return f"over the {plural(steps, 'turn' if by_turn else 'step')} that both completed"
