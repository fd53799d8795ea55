"""The tables with a row for each arm."""

from collections.abc import Callable, Sequence

from outlast.analysis.accuracy import Recorded
from outlast.analysis.arithmetic import mean, share, total
from outlast.analysis.standing import Standing, standings
from outlast.analysis.study import PREFIX, Contest
from outlast.reports.document import BLANK, Column, Table, cells
from outlast.reports.figures import (
    UNKNOWN,
    bounds,
    change,
    count,
    dollars,
    listed,
    percent,
    plural,
    times,
    whole,
)

_PROJECTED = "≈"
_RECORDED = "(recorded)"
_LOSSES: list[Column[Standing]] = [
    ("lost", lambda arm: count(arm.total("lost"))),
    ("forgot", lambda arm: count(arm.total("forgotten"))),
    ("kept", lambda arm: percent(arm.kept)),
]


def summary_table(contest: Contest) -> Table:
    unit = contest.unit
    sizes: list[Column[Standing]] = [
        ("final\nprompt", lambda arm: whole(arm.mean("final_prompt_tokens"))),
        (f"growth\n/{unit}", lambda arm: whole(arm.mean(f"growth_per_{unit}"))),
    ]
    columns: list[Column[Standing]] = [
        ("arm", lambda arm: arm.arm),
        (f"{unit}s", lambda arm: count(arm.length)),
        (f"exhausted\nat {unit}" if contest.scenario else "exhausted\ntrials", exhaustion),
        *(sizes if contest.scenario else ()),
        ("cached", lambda arm: percent(arm.cached_share)),
        ("breaks", lambda arm: count(arm.total("breaks"))),
        ("re-\nreads", lambda arm: count(arm.total("rereads"))),
        *_LOSSES,
        ("cost", lambda arm: dollars(arm.total("cost"))),
        (f"cost\n/{unit}", _unit_cost),
        (_versus(contest), lambda arm: times(arm.comparison.ratio)),
    ]
    if _varies(contest):
        columns.append(("95%\ninterval", lambda arm: bounds(arm.comparison.ratio)))
    headers = [header for header, _ in columns]
    arms = standings(contest)
    rows = [[cell(arm) for _, cell in columns] for arm in arms]
    compared = any(arm.comparison.ratio for arm in arms if arm.arm != contest.baseline)
    notes = [_ratio_note(contest)] if compared else []
    if any(_PROJECTED in row[2] for row in rows):
        notes.append(f"{_PROJECTED} marks a projection, at the same growth.")
    if contest.recorded:
        at = next(index for index, arm in enumerate(arms) if arm.arm in PREFIX)
        rows.insert(at, _recorded_row(contest.recorded, headers))
        notes.append(_recorded_note(contest.recorded, arms[at].arm))
    if (compactions := _apart(Standing(contest, contest.baseline), "compact")) != BLANK:
        notes.append(
            f"Scripted compactions are counted apart; {contest.baseline} has {compactions}."
        )
    return Table(headers, rows, notes=notes)


def detail_table(contest: Contest) -> Table:
    def share_of(
        figure: str, weight: str, write: Callable[[float], str]
    ) -> Callable[[Standing], str]:
        return lambda arm: (
            BLANK if (value := arm.weighted(figure, weight)) is None else write(value)
        )

    columns: list[Column[Standing]] = [
        ("arm", lambda arm: arm.arm),
        ("prompt tokens\nvs baseline", lambda arm: times(arm.comparison.prompt_ratio)),
        (f"cheaper\nfrom {contest.unit}", _cheaper_from),
        ("breaks per\n100 calls", share_of("breaks_per_100_calls", "calls", count)),
        ("repeat\nreads", share_of("repeat_read_share", "reads", percent)),
        ("stale\ncopies", lambda arm: count(arm.mean("stale_copies"))),
        ("facts\nkept", _facts_kept),
        ("facts\nrecalled", share_of("facts_recalled", "facts_asked", percent)),
        ("probes,\napart", lambda arm: _apart(arm, "probe")),
        ("compactions,\napart", lambda arm: _apart(arm, "compact")),
        ("joules", _joules),
    ]
    headers, rows = cells(columns, standings(contest))
    return Table(headers, rows, splits=range(1, len(headers)))


def has_notable_details(contest: Contest) -> bool:
    trials = (trial for arm in standings(contest) for trial in arm.played)
    return any(t.facts_asked or "probe" in t.apart or t.energy_joules is not None for t in trials)


def provider_table(contests: Sequence[Contest]) -> Table:
    """Arms by providers, for one scenario or for the totals of several."""
    headers = ["arm", *(header for header, _ in _LOSSES)]
    first = len(headers)
    for contest in contests:
        headers += [f"{contest.provider}\n{contest.unit}s", "cost", "ratio"]
    rows = []
    for name in dict.fromkeys(arm for contest in contests for arm in contest.arms):
        own = [Standing(contest, name) for contest in contests if name in contest.arms]
        row = [
            name,
            count(max(arm.total("lost") or 0 for arm in own)),
            count(max(arm.total("forgotten") or 0 for arm in own)),
            percent(min((k for arm in own if (k := arm.kept) is not None), default=None)),
        ]
        for contest in contests:
            row += _placing(Standing(contest, name)) if name in contest.arms else [BLANK] * 3
        rows.append(row)
    notes = [
        f"Ratio: cost against {contests[0].baseline}, over the steps that both completed. "
        "* wins there. Lost, forgot and kept are the worst on any provider."
    ]
    if unpriced := [c.provider for c in contests if c.verdict.measure == "uncached_tokens"]:
        notes.append(f"Without prices, the ratio is of uncached tokens: {listed(unpriced)}.")
    return Table(headers, rows, notes=notes, splits=range(first, len(headers), 3))


def exhaustion(arm: Standing) -> str:
    unit, trials = arm.contest.unit, arm.trials
    if arm.cut_short:
        return f"({trials[0].status})"
    exhausted = sum(trial.status == "exhausted" for trial in trials)
    if arm.contest.scenario is None:
        return f"{exhausted} of {len(trials)}" if exhausted else "none"
    if exhausted:
        some = "" if exhausted == len(trials) else f" ({exhausted}/{len(trials)})"
        return count(arm.mean(f"exhausted_{unit}")) + some
    projected = mean(getattr(trial, f"projected_exhausted_{unit}") for trial in trials)
    return "no" if projected is None else _PROJECTED + whole(projected)


def _versus(contest: Contest) -> str:
    return "vs\nprefix" if contest.baseline in PREFIX else "vs\nbase"


def _ratio_note(contest: Contest) -> str:
    measure = "cost" if contest.verdict.measure == "work_cost" else "uncached tokens (no prices)"
    label = _versus(contest).replace("\n", " ")
    note = f"{label}: {measure} against {contest.baseline}, over the steps that both completed."
    return f"{note} Intervals are paired over {contest.sample}s." if _varies(contest) else note


def _varies(contest: Contest) -> bool:
    return any(bounds(comparison.ratio) for comparison in contest.comparisons.values())


def _unit_cost(arm: Standing) -> str:
    if arm.contest.by_step or arm.contest.scenario is None:
        return dollars(share(arm.total("cost"), arm.length))
    return dollars(arm.mean("cost_per_turn"))


def _placing(arm: Standing) -> list[str]:
    star = "* " if arm.arm in arm.contest.verdict.cheapest else ""
    length = exhaustion(arm) if arm.cut_short else count(arm.length)
    ratio = arm.comparison.ratio
    spread = f" ({bounds(ratio)})" if bounds(ratio) else ""
    return [length, dollars(arm.total("cost")), f"{star}{times(ratio)}{spread}"]


def _recorded_row(recorded: Recorded, headers: Sequence[str]) -> list[str]:
    known = {
        "arm": _RECORDED,
        "steps": whole(recorded.calls),
        "final\nprompt": whole(recorded.final_prompt_tokens),
        "cached": percent(recorded.cached_share),
        "cost": dollars(recorded.cost),
    }
    return [known.get(header, "") for header in headers]


def _recorded_note(recorded: Recorded, prefix: str) -> str:
    note = (
        f"{_RECORDED} is the log's own usage, at the same prices. Against it, {prefix} is off by "
        f"{change(recorded.prompt_error)} in prompt tokens"
    )
    if recorded.cost_error is not None:
        note += f" and {change(recorded.cost_error)} in {'input ' * recorded.input_cost_only}cost"
        if recorded.costed_calls < recorded.calls:
            note += f", over the {plural(recorded.costed_calls, 'call')} with a cached count"
    if (warm := recorded.cost_error_after_warm_start) is not None:
        note += f" ({change(warm)} after the first call, which found an earlier session's cache)"
    return f"{note}."


def _cheaper_from(arm: Standing) -> str:
    at = getattr(arm.comparison, f"cheaper_from_{arm.contest.unit}")
    return BLANK if at is None else whole(at)


def _facts_kept(arm: Standing) -> str:
    if not (asked := arm.total("facts_asked")):
        return BLANK
    held = percent(share(arm.total("facts_held"), asked))
    if not arm.total("facts_unknown"):
        return held
    return f"≥{held}" if arm.total("facts_held") else UNKNOWN


def _apart(arm: Standing, purpose: str) -> str:
    spent = [trial.apart[purpose] for trial in arm.trials if purpose in trial.apart]
    if not spent:
        return BLANK
    repeats = len({trial.repeat for trial in arm.trials})
    calls, cost = sum(each.calls for each in spent), total(each.cost for each in spent)
    return f"{count(calls / repeats)} for {dollars(share(cost, repeats))}"


def _joules(arm: Standing) -> str:
    if (joules := arm.total("energy_joules")) is not None:
        return count(joules)
    return BLANK if arm.mean("energy_joules") is None else UNKNOWN
