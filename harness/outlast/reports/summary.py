"""The tables with a row for each arm."""

from collections.abc import Callable, Sequence

from outlast.analysis.accuracy import Recorded
from outlast.analysis.arithmetic import mean, share, total
from outlast.analysis.standing import Standing, standings
from outlast.analysis.study import PREFIX, Contest
from outlast.reports.document import BLANK, Column, Table, cells
from outlast.reports.figures import UNKNOWN, change, count, dollars, percent, plural, times, whole

_PROJECTED = "≈"
_RECORDED = "(recorded)"
_LOSSES: list[Column[Standing]] = [
    ("lost", lambda arm: count(arm.total("lost"))),
    ("forgot", lambda arm: count(arm.total("forgotten"))),
    ("kept", lambda arm: percent(arm.mean("kept"))),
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
    headers = [header for header, _ in columns]
    arms = standings(contest)
    rows = [[cell(arm) for _, cell in columns] for arm in arms]
    notes = [_ratio_note(contest)] if len(arms) > 1 and contest.verdict.measure else []
    if any(_PROJECTED in row[2] for row in rows):
        notes.append(f"{_PROJECTED} is projected, if the work went on alike.")
    if contest.recorded:
        at = next(index for index, arm in enumerate(arms) if arm.arm in PREFIX)
        rows.insert(at, _recorded_row(contest.recorded, headers))
        notes.append(_recorded_note(contest.recorded, arms[at].arm))
    return Table(headers, rows, notes=[" ".join(notes)] if notes else ())


def detail_table(contest: Contest) -> Table:
    def optional(figure: str, write: Callable[[float | None], str]) -> Callable[[Standing], str]:
        return lambda arm: BLANK if (value := arm.mean(figure)) is None else write(value)

    columns: list[Column[Standing]] = [
        ("arm", lambda arm: arm.arm),
        ("prompt tokens\nvs baseline", lambda arm: times(arm.comparison.prompt_ratio)),
        (f"cheaper\nfrom {contest.unit}", _cheaper_from),
        ("breaks per\n100 calls", optional("breaks_per_100_calls", count)),
        ("repeat\nreads", optional("repeat_read_share", percent)),
        ("stale\ncopies", lambda arm: count(arm.mean("stale_copies"))),
        ("facts\nkept", _facts_kept),
        ("facts\nrecalled", optional("facts_recalled", percent)),
        ("probes,\napart", lambda arm: _apart(arm, "probe")),
        ("compactions,\napart", lambda arm: _apart(arm, "compact")),
        ("joules", _joules),
    ]
    headers, rows = cells(columns, standings(contest))
    return Table(headers, rows, splits=range(1, len(headers)))


def has_notable_details(contest: Contest) -> bool:
    trials = (trial for arm in standings(contest) for trial in arm.played)
    return any(t.facts_asked or t.apart or t.energy_joules is not None for t in trials)


def provider_table(contests: Sequence[Contest]) -> Table:
    """Arms by providers, for one scenario or for the totals of several."""
    arms = list(dict.fromkeys(arm for contest in contests for arm in contest.arms))
    rows = []
    for name in arms:
        own = [Standing(contest, name) for contest in contests if name in contest.arms]
        placed = {standing.contest.provider: _placing(standing) for standing in own}
        rows.append(
            [
                name,
                count(max(standing.total("lost") or 0 for standing in own)),
                count(max(standing.total("forgotten") or 0 for standing in own)),
                percent(min((k for s in own if (k := s.mean("kept")) is not None), default=None)),
                *(placed.get(contest.provider, BLANK) for contest in contests),
            ]
        )
    headers = ["arm", *(header for header, _ in _LOSSES), *(c.provider for c in contests)]
    note = (
        f"Each cell: {contests[0].unit}s completed, cost, and the ratio to {contests[0].baseline} "
        "over equal work. * is the cheapest by the verdict. Lost, forgot and kept are the worst "
        "on any provider."
    )
    return Table(headers, rows, notes=[note], splits=range(5, len(headers)))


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
    note = f"Last column: {measure} against {contest.baseline}, over the steps that both completed"
    if any(c.ratio and c.ratio.margin is not None for c in contest.comparisons.values()):
        note += f", ± a paired 95% interval over {contest.sample}s"
    return f"{note}."


def _unit_cost(arm: Standing) -> str:
    if arm.contest.by_step or arm.contest.scenario is None:
        return dollars(share(arm.total("cost"), arm.length))
    return dollars(arm.mean("cost_per_turn"))


def _placing(arm: Standing) -> str:
    star = "* " if arm.arm in arm.contest.verdict.cheapest else ""
    length = f"({arm.trials[0].status})" if arm.cut_short else count(arm.length)
    return f"{star}{length}, {dollars(arm.total('cost'))}, {times(arm.comparison.ratio)}"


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
    return (
        f"{_RECORDED} is the log's own usage, at the same prices. Over those "
        f"{plural(recorded.calls, 'call')}, {prefix} is off by {change(recorded.prompt_error)} in "
        f"prompt tokens and {change(recorded.cost_error)} in cost."
    )


def _cheaper_from(arm: Standing) -> str:
    at = getattr(arm.comparison, f"cheaper_from_{arm.contest.unit}")
    return BLANK if at is None else whole(at)


def _facts_kept(arm: Standing) -> str:
    asked = [trial for trial in arm.trials if trial.facts_asked]
    return percent(mean(trial.facts_kept for trial in asked)) if asked else BLANK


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
