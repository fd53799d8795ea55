"""Builds the JSON and CSV forms of a report, which programs read."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from outlast.bench.analysis.accuracy import longest_stalls, prediction
from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.causes import CAUSES
from outlast.bench.analysis.comparison import Ratio
from outlast.bench.analysis.population import populations
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison, RunAnalysis
from outlast.bench.analysis.timeline import timeline
from outlast.bench.analysis.trend import trends
from outlast.bench.ledger.records import APART, FORMAT
from outlast.bench.report.spot_check import spot_check_rows
from outlast.bench.report.verdict import verdict_lines
from outlast.io.write.text import csv_of

Row = dict[str, Any]


def as_data(analyses: Sequence[RunAnalysis], per_turn: bool) -> Row:
    """Return the report's JSON object. Several runs add `trends`, and `per_turn` adds `turns`."""
    data: Row = {"format": FORMAT, "trials": [], "comparisons": [], "verdicts": []}
    for analysis in analyses:
        run = _run_fields(analysis, analyses)
        comparisons = [*analysis.comparisons, *analysis.totals]
        data["trials"] += [run | trial for trial in _trial_rows(analysis)]
        data["comparisons"] += [
            run | row for compared in comparisons for row in _comparison_rows(compared)
        ]
        data["verdicts"] += [run | _verdict_row(compared) for compared in comparisons]
        for compared in analysis.comparisons:
            for population in populations(analysis, compared):
                data.setdefault("conversations", []).append(run | asdict(population))
        if analysis.run.manifest.spot_check_models:
            data.setdefault("spot_checks", []).extend(
                run | row for compared in comparisons for row in spot_check_rows(compared)
            )
        if per_turn:
            data.setdefault("turns", []).extend(run | point for point in _turn_rows(analysis))
    if len(analyses) > 1:
        data["trends"] = [
            {
                "scenario": trend.scenario,
                "arm": trend.arm,
                "provider": trend.provider,
                **_run_fields(point.analysis, analyses),
                "measure": point.measure,
                "change": point.change,
                "settings_that_differ": point.differs,
            }
            for trend in trends(analyses)
            for point in trend.points
        ]
    return data


def as_csv(analyses: Sequence[RunAnalysis], per_turn: bool) -> str:
    """Return CSV with a row for each trial, or with `per_turn` for each turn of each trial."""
    rows = [
        _run_fields(analysis, analyses) | row
        for analysis in analyses
        for row in (_turn_rows(analysis) if per_turn else _flat_trial_rows(analysis))
    ]
    return csv_of(rows)


def _run_fields(analysis: RunAnalysis, analyses: Sequence[RunAnalysis]) -> Row:
    """Return the fields that say which run a row is from. A report of one run needs none."""
    if len(analyses) == 1:
        return {}
    return {"run": analysis.name, "created": analysis.run.manifest.created}


def _trial_rows(analysis: RunAnalysis) -> Iterator[Row]:
    for trial in analysis.run.trials:
        key = trial.start.key
        live = analysis.run.manifest.live
        predicted = prediction(trial, analysis.provider(key.provider)) if live else None
        yield asdict(analysis.results[key].summary) | {
            "predicted": asdict(predicted) if predicted else None,
            "stalls": [asdict(stall) for stall in longest_stalls(trial)],
        }


def _comparison_rows(compared: ArmComparison) -> Iterator[Row]:
    for arm, to_baseline in compared.to_baseline.items():
        break_even = ArmTotals(compared, arm).break_even()
        yield {
            "scenario": compared.scenario,
            "arm": arm,
            "provider": compared.provider,
            "baseline": compared.baseline,
            "measure": compared.verdict.measure,
            "steps_compared": to_baseline.steps,
            **_ratio_fields(to_baseline.ratio),
            "prompt_ratio": to_baseline.prompt_ratio.value if to_baseline.prompt_ratio else None,
            "cheaper_from_turn": to_baseline.cheaper_from_turn,
            "cheaper_from_step": to_baseline.cheaper_from_step,
            "break_even": break_even.share if break_even else None,
            "break_even_steps": break_even.steps if break_even else None,
        }


def _ratio_fields(ratio: Ratio | None) -> Row:
    low, high = ratio.interval if ratio and ratio.interval else (None, None)
    return {"ratio": ratio.value if ratio else None, "ratio_low": low, "ratio_high": high}


def _verdict_row(compared: ArmComparison) -> Row:
    return {
        "scenario": compared.scenario,
        "provider": compared.provider,
        "baseline": compared.baseline,
        **asdict(compared.verdict),
        "price_switch": asdict(compared.price_switch) if compared.price_switch else None,
        "recorded": asdict(compared.recorded) if compared.recorded else None,
        "text": " ".join(verdict_lines(compared)),
    }


def _turn_rows(analysis: RunAnalysis) -> Iterator[Row]:
    """Yield a row for each turn or step of each trial, with its prompt's ratio to the baseline."""
    for compared in analysis.comparisons:
        baseline_trials = compared.arms[compared.baseline]
        baseline_timelines = {
            pairing: timeline(result, compared.by_step)
            for pairing, result in baseline_trials.items()
        }
        for trials in compared.arms.values():
            for pairing, result in trials.items():
                for position, point in timeline(result, compared.by_step).items():
                    ratio = point.ratio_to(baseline_timelines.get(pairing, {}).get(position))
                    yield result.summary.key._asdict() | point._asdict() | {"context_ratio": ratio}


def _flat_trial_rows(analysis: RunAnalysis) -> Iterator[Row]:
    """Yield a CSV row for each trial, with its arm's comparison and standing in the verdict."""
    arm_rows = {}
    for compared in analysis.comparisons:
        for row in _comparison_rows(compared):
            arm = row["arm"]
            for standing in ("cheapest", "longest", "forgetful"):
                row[standing] = arm in getattr(compared.verdict, standing)
            if compared.recorded and arm in PREFIX:
                recorded = asdict(compared.recorded)
                row |= {f"recorded_{name}": value for name, value in recorded.items()}
            arm_rows[compared.scenario, arm, compared.provider] = row
    for trial in _trial_rows(analysis):
        yield _flatten(trial) | arm_rows[trial["scenario"], trial["arm"], trial["provider"]]


def _flatten(trial: Row) -> Row:
    """Return a trial's JSON row with its lists and objects turned into plain cells."""
    row = dict(trial)
    apart, predicted, stalls = row.pop("apart"), row.pop("predicted"), row.pop("stalls")
    row["lost_what"] = "; ".join(row["lost_what"])
    row["warnings"] = " ".join(row["warnings"])
    by_cause = row.pop("cost_by_cause")
    row |= {f"cost_of_{cause}": by_cause and by_cause.get(cause, 0) for cause in CAUSES}
    for purpose in APART:
        for figure in ("calls", "cost"):
            row[f"{purpose}_{figure}"] = apart[purpose][figure] if purpose in apart else 0
    row |= {f"spot_check_{name}": value for name, value in (row.pop("spot_check") or {}).items()}
    if predicted:
        row["prompt_error"] = predicted["prompt_error"]
        row["cached_error"] = predicted["cached_error"]
        row["misses"] = len(predicted["misses"])
    if stalls:
        longest = stalls[0]
        column = "longest_modelled_ttft_ms" if longest["modelled"] else "longest_ttft_ms"
        row[column] = longest["ttft_ms"]
    return row
