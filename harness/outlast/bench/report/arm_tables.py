"""Builds the tables that have a row for each arm: the summary, the details and the providers."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from outlast.bench.analysis.arithmetic import mean, share, total
from outlast.bench.analysis.arm_totals import ArmTotals, arm_totals
from outlast.bench.analysis.recorded import RecordedTotals
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison
from outlast.bench.report.columns import PROJECTED, with_useful_columns
from outlast.bench.report.ratios import format_break_even, format_interval, format_ratio
from outlast.bench.report.unchanged import arms_that_changed_nothing
from outlast.io.write.document import BLANK, Column, Table, cells
from outlast.io.write.formatting import (
    UNKNOWN,
    change,
    count,
    dollars,
    listed,
    percent,
    plural,
    whole,
)

_RECORDED = "(recorded)"
_MAX_UNCHANGED_NAMED = 20
_COLUMNS_PER_PROVIDER = 3
_SAME_WORK = "for the same work: the model calls that both completed"
_LOSS_COLUMNS: list[Column[ArmTotals]] = [
    ("lost", lambda arm: count(arm.total("lost"))),
    ("forgot", lambda arm: count(arm.total("forgotten"))),
    ("kept", lambda arm: percent(arm.kept)),
]


def summary_table(compared: ArmComparison, *, hide_unchanged: bool = False) -> Table:
    """Return the main table of a comparison: how long each arm lasts, and what it loses and costs.

    With `hide_unchanged`, the arms that changed nothing are named in a note and get no row.
    """
    hidden = arms_that_changed_nothing([compared]) if hide_unchanged else []
    arms = [arm for arm in arm_totals(compared) if arm.arm not in hidden]
    columns = _summary_columns(compared, arms)
    headers = [header for header, _ in columns]
    rows = [[cell(arm) for _, cell in columns] for arm in arms]
    notes = []
    if any(arm.to_baseline.ratio for arm in arms if arm.arm != compared.baseline):
        notes.append(_ratio_note(compared))
    if compared.yardstick:
        notes.append(_yardstick_note(ArmTotals(compared, compared.yardstick)))
    if compared.recorded:
        prefix_row = next(index for index, arm in enumerate(arms) if arm.arm in PREFIX)
        rows.insert(prefix_row, _recorded_row(compared.recorded, headers))
        notes.append(_recorded_note(compared.recorded, arms[prefix_row].arm))
    compactions = _separate_calls_cell(ArmTotals(compared, compared.baseline), "compact")
    if compactions != BLANK:
        whose = "log's" if compared.recorded else "scenario's"
        notes.append(
            f"The {whose} own compactions are left out of the costs; "
            f"{compared.baseline} has {compactions}."
        )
    if hidden:
        names = listed(hidden, _MAX_UNCHANGED_NAMED)
        notes.append(f"The same as prefix, as they changed nothing: {names}.")
    return _annotate(Table(headers, rows, notes=notes))


def detail_table(compared: ArmComparison) -> Table:
    """Return the table of secondary figures, such as repeat reads, planted facts and energy."""

    def weighted_cell(
        figure: str, weight: str, format_value: Callable[[float], str]
    ) -> Callable[[ArmTotals], str]:
        def cell(arm: ArmTotals) -> str:
            value = arm.weighted(figure, weight)
            return BLANK if value is None else format_value(value)

        return cell

    columns: list[Column[ArmTotals]] = [
        ("arm", lambda arm: arm.arm),
        ("prompt tokens\nvs baseline", lambda arm: format_ratio(arm.to_baseline.prompt_ratio)),
        (f"cheaper\nfrom {compared.unit}", _cheaper_from_cell),
        ("breaks per\n100 calls", weighted_cell("breaks_per_100_calls", "calls", count)),
        ("repeat\nreads", weighted_cell("repeat_read_share", "reads", percent)),
        ("stale\ncopies", lambda arm: count(arm.mean("stale_copies"))),
        ("facts\nkept", _facts_kept_cell),
        ("facts\nrecalled", weighted_cell("facts_recalled", "facts_asked", percent)),
        ("probes", lambda arm: _separate_calls_cell(arm, "probe")),
        ("compactions", lambda arm: _separate_calls_cell(arm, "compact")),
        ("joules", _joules_cell),
    ]
    headers, rows = cells(columns, arm_totals(compared))
    return with_useful_columns(Table(headers, rows, splits=range(1, len(headers))))


def has_notable_details(compared: ArmComparison) -> bool:
    """Return whether even a brief report needs the details: of planted facts, probes or energy."""
    trials = (trial for arm in arm_totals(compared) for trial in arm.played)
    return any(
        trial.facts_asked or "probe" in trial.apart or trial.energy_joules is not None
        for trial in trials
    )


def provider_table(comparisons: Sequence[ArmComparison]) -> Table:
    """Return a table of arms by providers, for one scenario or for the totals of several."""
    headers = ["arm", *(header for header, _ in _LOSS_COLUMNS)]
    first_provider_column = len(headers)
    for compared in comparisons:
        headers += [f"{compared.provider}\n{compared.unit}s", "cost", "ratio"]
    rows = []
    for name in dict.fromkeys(arm for compared in comparisons for arm in compared.arms):
        totals = [ArmTotals(compared, name) for compared in comparisons if name in compared.arms]
        row = [
            name,
            count(max(arm.total("lost") or 0 for arm in totals)),
            count(max(arm.total("forgotten") or 0 for arm in totals)),
            percent(min((arm.kept for arm in totals if arm.kept is not None), default=None)),
        ]
        for compared in comparisons:
            if name in compared.arms:
                row += _provider_cells(ArmTotals(compared, name))
            else:
                row += [BLANK] * _COLUMNS_PER_PROVIDER
        rows.append(row)
    notes = [f"ratio: cost against {comparisons[0].baseline}, {_SAME_WORK}. * wins there."]
    no_loss = ["0", "0", "100%"]
    if any(row[1:first_provider_column] != no_loss for row in rows):
        notes.append("What an arm gives up is its worst on any provider.")
    unpriced = [
        compared.provider
        for compared in comparisons
        if compared.verdict.measure == "uncached_tokens"
    ]
    if unpriced:
        notes.append(f"Without prices, the ratio is of uncached tokens: {listed(unpriced)}.")
    splits = range(first_provider_column, len(headers), _COLUMNS_PER_PROVIDER)
    return _annotate(Table(headers, rows, notes=notes, splits=splits))


def exhaustion_cell(arm: ArmTotals) -> str:
    """Return the cell that says where the arm's prompt outgrew the limit, or is projected to.

    For totals over scenarios, the cell says in how many trials that happened.
    """
    unit, trials = arm.compared.unit, arm.trials
    if arm.cut_short:
        return f"({trials[0].status})"
    exhausted = sum(trial.status == "exhausted" for trial in trials)
    if arm.compared.scenario is None:
        return f"{exhausted} of {len(trials)}" if exhausted else "none"
    if exhausted:
        how_often = "" if exhausted == len(trials) else f" ({exhausted}/{len(trials)})"
        return count(arm.mean(f"exhausted_{unit}")) + how_often
    projected = mean(getattr(trial, f"projected_exhausted_{unit}") for trial in trials)
    # A recorded session grows unevenly, so chance would decide which arms get a projection.
    return "no" if projected is None or arm.compared.recorded else PROJECTED + whole(projected)


def _summary_columns(compared: ArmComparison, arms: Sequence[ArmTotals]) -> list[Column[ArmTotals]]:
    """Return the columns of the summary table that apply to this comparison."""
    unit = compared.unit
    shows_missing = any(arm.missing is not None for arm in arms)
    columns: list[Column[ArmTotals]] = [
        ("arm", lambda arm: arm.arm),
        (f"{unit}s", lambda arm: count(arm.length)),
        (f"exhausted\nat {unit}" if compared.scenario else "times\nexhausted", exhaustion_cell),
    ]
    if compared.scenario:
        columns.append(("final\nprompt", lambda arm: whole(arm.mean("final_prompt_tokens"))))
        if not shows_missing:
            columns.append((f"growth\n/{unit}", lambda arm: whole(arm.mean(f"growth_per_{unit}"))))
    columns += [
        ("cached", lambda arm: percent(arm.cached_share)),
        ("breaks", lambda arm: count(arm.total("breaks"))),
        ("re-\nreads", lambda arm: count(arm.total("rereads"))),
        *_LOSS_COLUMNS,
    ]
    if any(arm.total("summarised") for arm in arms):
        columns.insert(-1, ("in\nsummary", lambda arm: count(arm.total("summarised"))))
    if shows_missing:
        columns.append(("missing", lambda arm: percent(arm.missing)))
    columns.append(("cost", lambda arm: dollars(arm.total("cost"))))
    if len({arm.length for arm in arms}) > 1:
        columns.append((f"cost\n/{unit}", _unit_cost_cell))
    if len(arms) > 1:
        columns.append((_ratio_header(compared), lambda arm: format_ratio(arm.to_baseline.ratio)))
    if _has_intervals(compared):
        columns.append(("95%\ninterval", lambda arm: format_interval(arm.to_baseline.ratio)))
    if any(arm.break_even() for arm in arms):
        columns.append(("break-\neven", lambda arm: format_break_even(arm.break_even())))
    if compared.yardstick:
        hindsight = ArmTotals(compared, compared.yardstick)
        columns.append(("vs\nhindsight", lambda arm: format_ratio(arm.versus(hindsight))))
    return columns


def _annotate(table: Table) -> Table:
    """Return the table without its uninformative columns, with a first note on what an arm is."""
    shown = with_useful_columns(table)
    prefix = [f"{row[0]} sends everything; " for row in table.rows if row[0] in PREFIX]
    arm_note = f"arm: a way of handling context. {''.join(prefix)}`outlast list` describes each."
    return replace(shown, notes=[arm_note, *shown.notes])


def _ratio_header(compared: ArmComparison) -> str:
    return "vs\nprefix" if compared.baseline in PREFIX else "vs\nbase"


def _ratio_note(compared: ArmComparison) -> str:
    measure = "cost" if compared.verdict.measure == "work_cost" else "uncached tokens (no prices)"
    label = _ratio_header(compared).replace("\n", " ")
    note = f"{label}: {measure} against {compared.baseline}, {_SAME_WORK}."
    return f"{note} Its interval is over {compared.sample}s." if _has_intervals(compared) else note


def _yardstick_note(arm: ArmTotals) -> str:
    note = f"{arm.arm}: a yardstick that sees the future, and cannot be shipped."
    if (bound := arm.total("bound")) is None:
        return note
    return f"{note} No arm that keeps the replies and cuts nothing short is under {dollars(bound)}."


def _has_intervals(compared: ArmComparison) -> bool:
    return any(format_interval(to_baseline.ratio) for to_baseline in compared.to_baseline.values())


def _unit_cost_cell(arm: ArmTotals) -> str:
    if arm.compared.by_step or arm.compared.scenario is None:
        return dollars(share(arm.total("cost"), arm.length))
    return dollars(arm.mean("cost_per_turn"))


def _provider_cells(arm: ArmTotals) -> list[str]:
    """Return the arm's length, cost and ratio on one provider. A star marks the cheapest arms."""
    star = "* " if arm.arm in arm.compared.verdict.cheapest else ""
    length = exhaustion_cell(arm) if arm.cut_short else count(arm.length)
    ratio = arm.to_baseline.ratio
    spread = f" ({format_interval(ratio)})" if format_interval(ratio) else ""
    return [length, dollars(arm.total("cost")), f"{star}{format_ratio(ratio)}{spread}"]


def _recorded_row(recorded: RecordedTotals, headers: Sequence[str]) -> list[str]:
    """Return the row that shows what the imported log itself recorded."""
    known = {
        "arm": _RECORDED,
        "steps": whole(recorded.calls),
        "final\nprompt": whole(recorded.final_prompt_tokens),
        "cached": percent(recorded.cached_share),
        "cost": dollars(recorded.cost),
    }
    return [known.get(header, "") for header in headers]


def _recorded_note(recorded: RecordedTotals, prefix: str) -> str:
    """Return the note that says how far the simulated `prefix` arm is from the log's own usage."""
    has_bill = recorded.as_logged or recorded.input_cost is not None
    note = (
        f"{_RECORDED} is the log's own {'bill' if has_bill else 'usage, at the same prices'}. "
        f"Against it, {prefix} is off by {change(recorded.prompt_error)} in prompt tokens"
    )
    if recorded.cost_error is not None:
        prices = ", at this run's prices," if has_bill and not recorded.as_logged else ""
        kind = "input cost" if recorded.input_cost_only else "cost"
        note += f" and{prices} {change(recorded.cost_error)} in {kind}"
        if recorded.costed_calls < recorded.calls:
            note += f", over the {plural(recorded.costed_calls, 'call')} with a cached count"
    if (warm_error := recorded.cost_error_after_warm_start) is not None:
        note += (
            f" ({change(warm_error)} after the first call, which found an earlier session's cache)"
        )
    if misses := recorded.misses_from_log:
        note += (
            f". At {misses:,} of {plural(recorded.calls, 'call')}, every arm takes a cache miss "
            "from the log that no rule explains; --ideal-cache leaves those out"
        )
    return f"{note}."


def _cheaper_from_cell(arm: ArmTotals) -> str:
    start = getattr(arm.to_baseline, f"cheaper_from_{arm.compared.unit}")
    return BLANK if start is None else whole(start)


def _facts_kept_cell(arm: ArmTotals) -> str:
    """Return the share of planted facts still in the prompt, as a minimum if some are unknown."""
    if not (asked := arm.total("facts_asked")):
        return BLANK
    held = percent(share(arm.total("facts_held"), asked))
    if not arm.total("facts_unknown"):
        return held
    return f"≥{held}" if arm.total("facts_held") else UNKNOWN


def _separate_calls_cell(arm: ArmTotals, purpose: str) -> str:
    """Return the number and cost, per repeat, of calls of a purpose that other figures omit."""
    usages = [trial.apart[purpose] for trial in arm.trials if purpose in trial.apart]
    if not usages:
        return BLANK
    repeats = len({trial.repeat for trial in arm.trials})
    calls = sum(usage.calls for usage in usages)
    cost = total(usage.cost for usage in usages)
    return f"{count(calls / repeats)} for {dollars(share(cost, repeats))}"


def _joules_cell(arm: ArmTotals) -> str:
    if (joules := arm.total("energy_joules")) is not None:
        return count(joules)
    return BLANK if arm.mean("energy_joules") is None else UNKNOWN
