"""The verdict in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from outlast.analysis.arm_totals import ArmTotals, arm_totals
from outlast.analysis.comparison import Ratio
from outlast.analysis.run_analysis import ArmComparison
from outlast.display.figures import count, dollars, listed, percent, plural
from outlast.reports.ratios import bounds

_MOST_FORGETFUL = 4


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
    forgetful = {arm: each for each in comparisons[::-1] for arm in each.verdict.forgetful}
    for arm in sorted(forgetful)[:_MOST_FORGETFUL]:
        lines.append(f"On {place(forgetful[arm])}, {_forgetful(ArmTotals(forgetful[arm], arm))}")
    return lines + _incomplete(comparisons)


def winner_in_brief(compared: ArmComparison) -> str:
    cheapest = compared.verdict.cheapest
    return listed(cheapest) + " (tie)" * (len(cheapest) > 1) if cheapest else "no winner"


def _sentences(compared: ArmComparison) -> Iterator[str]:
    verdict, arms = compared.verdict, arm_totals(compared)
    judged = [arm for arm in arms if not arm.cut_short]
    if not judged:
        yield "none, as no trial ran to its end."
        return
    if not any(arm.total("steps_completed") for arm in judged):
        yield "none, as the very first step does not fit. Try a larger --context-limit."
    elif len(judged) == 1:
        ran = "ran" if len(arms) == 1 else "ran to its end"
        yield f"only {judged[0].arm} {ran}: it {_lasting(judged)}{_losses(judged[0])}."
    else:
        if verdict.contenders:
            yield from _cheapest(compared)
            yield _longest(compared)
        else:
            yield "no winner, as every arm that completes a step loses or forgets something."
        for arm in verdict.forgetful[:_MOST_FORGETFUL]:
            yield _forgetful(ArmTotals(compared, arm))
        if more := verdict.forgetful[_MOST_FORGETFUL:]:
            yield f"{listed(more)} also did better by forgetting."
    if switch := compared.price_switch:
        price = f"{'above' if switch.above else 'below'} {dollars(switch.cached_price)} a million"
        yield f"{switch.arm} would be cheaper with cached tokens {price}."
    yield from _incomplete([compared])


def _cheapest(compared: ArmComparison) -> Iterator[str]:
    verdict, base = compared.verdict, ArmTotals(compared, compared.baseline)
    if verdict.winner is None:
        yield "the cheapest is unknown, as some replies did not report their cached tokens."
        return
    winner = ArmTotals(compared, verdict.winner)
    tied = [ArmTotals(compared, arm) for arm in verdict.cheapest if arm != winner.arm]
    others = [arm for arm in arm_totals(compared) if arm.arm not in verdict.contenders]
    undercut = any((ratio := arm.versus(winner)) and ratio.value < 1 for arm in others)
    among = " of the arms that last and forget nothing" if undercut else ""
    if tied:
        best = ArmTotals(compared, verdict.cheapest[0])
        close = all((ratio := arm.versus(best)) is None or ratio.close for arm in (winner, *tied))
        names = listed([arm.arm for arm in (winner, *tied)])
        within = "within 2%" if close else "within the noise"
        sentence = f"{names} tie as the cheapest{among}, {within}"
        if len(verdict.cheapest) == len(compared.arms):
            sentence = f"a tie. The arms are all equally cheap, {within}"
    elif verdict.measure is None:
        sentence = f"{winner.arm} is the only arm that lasts and forgets nothing"
    else:
        sentence = f"{winner.arm} is the cheapest{among}"
    ratio = winner.to_baseline.ratio
    if base.arm not in verdict.cheapest and ratio:
        sentence += f": {_against(ratio, base)} {_over(winner, base)}"
    yield f"{sentence}."

    asides = []
    start = getattr(winner.to_baseline, f"cheaper_from_{compared.unit}")
    if start and start > 2:
        asides.append(f"is cheaper than {base.arm} from {compared.unit} {start:,} on")
    if (kept := winner.kept) is not None and kept < 0.995:
        asides.append(f"keeps {percent(kept)} of the text")
    if (facts := winner.mean("facts_kept")) is not None and facts < 1:
        asides.append(f"holds {percent(facts)} of the planted facts")
    if asides:
        yield f"{winner.arm if tied else 'It'} {listed(asides)}."


def _longest(compared: ArmComparison) -> str:
    arms, base = arm_totals(compared), ArmTotals(compared, compared.baseline)
    longest = [arm for arm in arms if arm.arm in compared.verdict.longest]
    if len(longest) == len(arms):
        return f"Every arm {_lasting(longest)}."
    verb = "lasts longest: it" if len(longest) == 1 else "last longest: each"
    sentence = f"{listed([arm.arm for arm in longest])} {verb} {_lasting(longest)}"
    if max(arm.length for arm in arms if not arm.cut_short) > max(arm.length for arm in longest):
        sentence = f"Without forgetting, {sentence}"
    if base.arm not in compared.verdict.longest and not (base.finished or base.cut_short):
        sentence += f"; {base.arm} {_lasting([base])}"
    return f"{sentence}."


def _forgetful(arm: ArmTotals) -> str:
    compared, verdict = arm.compared, arm.compared.verdict
    rival = ArmTotals(compared, verdict.winner or compared.baseline)
    ratio = arm.versus(rival)
    feats = []
    if ratio and ratio.value < 1 and not ratio.tie:
        feats.append(
            f"{'costs' if verdict.measure == 'work_cost' else 'needs'} {_against(ratio, rival)}"
        )
    if not feats or arm.length > rival.length:
        feats.insert(0, _lasting([arm]))
    return f"{arm.arm} {' and '.join(feats)}{_losses(arm)}."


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


def _losses(arm: ArmTotals) -> str:
    losses = []
    if forgotten := arm.total("forgotten"):
        losses.append(f"forgets {plural(forgotten, 'user message')}")
    if lost := arm.total("lost"):
        missing: Counter[str] = sum((Counter(trial.lost_what) for trial in arm.trials), Counter())
        what = listed([name for name, _ in missing.most_common()], 3)
        losses.append(f"makes {plural(lost, 'call')} without {what}")
    kept = f"keeps {percent(arm.kept)} of the text"
    return f", but {', '.join(losses)} and {kept}" if losses else ""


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
