"""The tables with a row for each arm."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from outlast.bench.analysis.arithmetic import mean, share, total
from outlast.bench.analysis.arm_totals import ArmTotals, arm_totals
from outlast.bench.analysis.recorded import RecordedTotals
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison
from outlast.bench.report.caveats import unchanging
from outlast.bench.report.columns import PROJECTED, bounds, readable, times
from outlast.io.write.document import BLANK, Column, Table, cells
from outlast.io.write.figures import UNKNOWN, change, count, dollars, listed, percent, plural, whole

_RECORDED = "(recorded)"
_SAME_WORK = "for the same work: the model calls that both completed"
_LOSSES: list[Column[ArmTotals]] = [
    ("lost", lambda arm: count(arm.total("lost"))),
    ("forgot", lambda arm: count(arm.total("forgotten"))),
    ("kept", lambda arm: percent(arm.kept)),
]


def summary_table(compared: ArmComparison, *, fold: bool = False) -> Table:
    """With `fold`, the arms that changed nothing share a line under it."""
    unit, idle = compared.unit, unchanging([compared]) if fold else []
    arms = [arm for arm in arm_totals(compared) if arm.arm not in idle]
    quotes = any(arm.missing is not None for arm in arms)
    uneven = len({arm.length for arm in arms}) > 1
    sizes: list[Column[ArmTotals]] = [
        ("final\nprompt", lambda arm: whole(arm.mean("final_prompt_tokens"))),
        (f"growth\n/{unit}", lambda arm: whole(arm.mean(f"growth_per_{unit}"))),
    ]
    columns: list[Column[ArmTotals]] = [
        ("arm", lambda arm: arm.arm),
        (f"{unit}s", lambda arm: count(arm.length)),
        (f"exhausted\nat {unit}" if compared.scenario else "times\nexhausted", exhaustion),
        *(sizes[: 1 if quotes else 2] if compared.scenario else ()),
        ("cached", lambda arm: percent(arm.cached_share)),
        ("breaks", lambda arm: count(arm.total("breaks"))),
        ("re-\nreads", lambda arm: count(arm.total("rereads"))),
        *_LOSSES,
        *[("missing", lambda arm: percent(arm.missing))] * quotes,
        ("cost", lambda arm: dollars(arm.total("cost"))),
        *[(f"cost\n/{unit}", _unit_cost)] * uneven,
        *[(_versus(compared), lambda arm: times(arm.to_baseline.ratio))] * (len(arms) > 1),
    ]
    if _varies(compared):
        columns.append(("95%\ninterval", lambda arm: bounds(arm.to_baseline.ratio)))
    if yardstick := compared.yardstick:
        best = ArmTotals(compared, yardstick)
        columns.append(("vs\nhindsight", lambda arm: times(arm.versus(best))))
    headers = [header for header, _ in columns]
    rows = [[cell(arm) for _, cell in columns] for arm in arms]
    has_ratios = any(arm.to_baseline.ratio for arm in arms if arm.arm != compared.baseline)
    notes = [_ratio_note(compared)] if has_ratios else []
    if yardstick:
        notes.append(_yardstick_note(best))
    if compared.recorded:
        at = next(index for index, arm in enumerate(arms) if arm.arm in PREFIX)
        rows.insert(at, _recorded_row(compared.recorded, headers))
        notes.append(_recorded_note(compared.recorded, arms[at].arm))
    if (compactions := _apart(ArmTotals(compared, compared.baseline), "compact")) != BLANK:
        whose = "log's" if compared.recorded else "scenario's"
        notes.append(
            f"The {whose} own compactions are left out of the costs; "
            f"{compared.baseline} has {compactions}."
        )
    notes += [f"The same as prefix, as they changed nothing: {listed(idle, 20)}."] * bool(idle)
    return _of_arms(Table(headers, rows, notes=notes))


def detail_table(compared: ArmComparison) -> Table:
    def share_of(
        figure: str, weight: str, write: Callable[[float], str]
    ) -> Callable[[ArmTotals], str]:
        return lambda arm: (
            BLANK if (value := arm.weighted(figure, weight)) is None else write(value)
        )

    columns: list[Column[ArmTotals]] = [
        ("arm", lambda arm: arm.arm),
        ("prompt tokens\nvs baseline", lambda arm: times(arm.to_baseline.prompt_ratio)),
        (f"cheaper\nfrom {compared.unit}", _cheaper_from),
        ("breaks per\n100 calls", share_of("breaks_per_100_calls", "calls", count)),
        ("repeat\nreads", share_of("repeat_read_share", "reads", percent)),
        ("stale\ncopies", lambda arm: count(arm.mean("stale_copies"))),
        ("facts\nkept", _facts_kept),
        ("facts\nrecalled", share_of("facts_recalled", "facts_asked", percent)),
        ("probes", lambda arm: _apart(arm, "probe")),
        ("compactions", lambda arm: _apart(arm, "compact")),
        ("joules", _joules),
    ]
    headers, rows = cells(columns, arm_totals(compared))
    return readable(Table(headers, rows, splits=range(1, len(headers))))


def has_notable_details(compared: ArmComparison) -> bool:
    trials = (trial for arm in arm_totals(compared) for trial in arm.played)
    return any(t.facts_asked or "probe" in t.apart or t.energy_joules is not None for t in trials)


def provider_table(comparisons: Sequence[ArmComparison]) -> Table:
    """Arms by providers, for one scenario or for the totals of several."""
    headers = ["arm", *(header for header, _ in _LOSSES)]
    first = len(headers)
    for compared in comparisons:
        headers += [f"{compared.provider}\n{compared.unit}s", "cost", "ratio"]
    rows = []
    for name in dict.fromkeys(arm for compared in comparisons for arm in compared.arms):
        own = [ArmTotals(compared, name) for compared in comparisons if name in compared.arms]
        row = [
            name,
            count(max(arm.total("lost") or 0 for arm in own)),
            count(max(arm.total("forgotten") or 0 for arm in own)),
            percent(min((k for arm in own if (k := arm.kept) is not None), default=None)),
        ]
        for compared in comparisons:
            row += _placing(ArmTotals(compared, name)) if name in compared.arms else [BLANK] * 3
        rows.append(row)
    notes = [
        f"ratio: cost against {comparisons[0].baseline}, {_SAME_WORK}. * wins there.",
    ]
    if any(row[1:first] != ["0", "0", "100%"] for row in rows):
        notes.append("What an arm gives up is its worst on any provider.")
    if unpriced := [c.provider for c in comparisons if c.verdict.measure == "uncached_tokens"]:
        notes.append(f"Without prices, the ratio is of uncached tokens: {listed(unpriced)}.")
    return _of_arms(Table(headers, rows, notes=notes, splits=range(first, len(headers), 3)))


def exhaustion(arm: ArmTotals) -> str:
    unit, trials = arm.compared.unit, arm.trials
    if arm.cut_short:
        return f"({trials[0].status})"
    exhausted = sum(trial.status == "exhausted" for trial in trials)
    if arm.compared.scenario is None:
        return f"{exhausted} of {len(trials)}" if exhausted else "none"
    if exhausted:
        some = "" if exhausted == len(trials) else f" ({exhausted}/{len(trials)})"
        return count(arm.mean(f"exhausted_{unit}")) + some
    projected = mean(getattr(trial, f"projected_exhausted_{unit}") for trial in trials)
    # A real session grows by fits and starts, so only some arms would get one, by chance.
    return "no" if projected is None or arm.compared.recorded else PROJECTED + whole(projected)


def _of_arms(table: Table) -> Table:
    shown = readable(table)
    prefix = [f"{row[0]} sends everything; " for row in table.rows if row[0] in PREFIX]
    arm = f"arm: a way of handling context. {''.join(prefix)}`outlast list` describes each."
    return replace(shown, notes=[arm, *shown.notes])


def _versus(compared: ArmComparison) -> str:
    return "vs\nprefix" if compared.baseline in PREFIX else "vs\nbase"


def _ratio_note(compared: ArmComparison) -> str:
    measure = "cost" if compared.verdict.measure == "work_cost" else "uncached tokens (no prices)"
    label = _versus(compared).replace("\n", " ")
    note = f"{label}: {measure} against {compared.baseline}, {_SAME_WORK}."
    return f"{note} Its interval is over {compared.sample}s." if _varies(compared) else note


def _yardstick_note(arm: ArmTotals) -> str:
    note = f"{arm.arm}: a yardstick that sees the future, and cannot be shipped."
    if (bound := arm.total("bound")) is None:
        return note
    return f"{note} No arm that keeps the replies and cuts nothing short is under {dollars(bound)}."


def _varies(compared: ArmComparison) -> bool:
    return any(bounds(to_baseline.ratio) for to_baseline in compared.to_baseline.values())


def _unit_cost(arm: ArmTotals) -> str:
    if arm.compared.by_step or arm.compared.scenario is None:
        return dollars(share(arm.total("cost"), arm.length))
    return dollars(arm.mean("cost_per_turn"))


def _placing(arm: ArmTotals) -> list[str]:
    star = "* " if arm.arm in arm.compared.verdict.cheapest else ""
    length = exhaustion(arm) if arm.cut_short else count(arm.length)
    ratio = arm.to_baseline.ratio
    spread = f" ({bounds(ratio)})" if bounds(ratio) else ""
    return [length, dollars(arm.total("cost")), f"{star}{times(ratio)}{spread}"]


def _recorded_row(recorded: RecordedTotals, headers: Sequence[str]) -> list[str]:
    known = {
        "arm": _RECORDED,
        "steps": whole(recorded.calls),
        "final\nprompt": whole(recorded.final_prompt_tokens),
        "cached": percent(recorded.cached_share),
        "cost": dollars(recorded.cost),
    }
    return [known.get(header, "") for header in headers]


def _recorded_note(recorded: RecordedTotals, prefix: str) -> str:
    has_bill = recorded.as_logged or recorded.input_cost is not None
    note = (
        f"{_RECORDED} is the log's own {'bill' if has_bill else 'usage, at the same prices'}. "
        f"Against it, {prefix} is off by {change(recorded.prompt_error)} in prompt tokens"
    )
    if recorded.cost_error is not None:
        same = ", at this run's prices," * (has_bill and not recorded.as_logged)
        note += f" and{same} {change(recorded.cost_error)} in "
        note += f"{'input ' * recorded.input_cost_only}cost"
        if recorded.costed_calls < recorded.calls:
            note += f", over the {plural(recorded.costed_calls, 'call')} with a cached count"
    if (warm := recorded.cost_error_after_warm_start) is not None:
        note += f" ({change(warm)} after the first call, which found an earlier session's cache)"
    if misses := recorded.misses_from_log:
        note += (
            f". At {misses:,} of {plural(recorded.calls, 'call')}, every arm takes a cache miss "
            "from the log that no rule explains; --ideal-cache leaves those out"
        )
    return f"{note}."


def _cheaper_from(arm: ArmTotals) -> str:
    at = getattr(arm.to_baseline, f"cheaper_from_{arm.compared.unit}")
    return BLANK if at is None else whole(at)


def _facts_kept(arm: ArmTotals) -> str:
    if not (asked := arm.total("facts_asked")):
        return BLANK
    held = percent(share(arm.total("facts_held"), asked))
    if not arm.total("facts_unknown"):
        return held
    return f"≥{held}" if arm.total("facts_held") else UNKNOWN


def _apart(arm: ArmTotals, purpose: str) -> str:
    spent = [trial.apart[purpose] for trial in arm.trials if purpose in trial.apart]
    if not spent:
        return BLANK
    repeats = len({trial.repeat for trial in arm.trials})
    calls, cost = sum(each.calls for each in spent), total(each.cost for each in spent)
    return f"{count(calls / repeats)} for {dollars(share(cost, repeats))}"


def _joules(arm: ArmTotals) -> str:
    if (joules := arm.total("energy_joules")) is not None:
        return count(joules)
    return BLANK if arm.mean("energy_joules") is None else UNKNOWN
