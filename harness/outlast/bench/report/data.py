"""Reports for programs: JSON and CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from outlast.bench.analysis.accuracy import longest_stalls, prediction
from outlast.bench.analysis.comparison import Ratio
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison, RunAnalysis
from outlast.bench.analysis.timeline import timeline
from outlast.bench.analysis.trend import trends
from outlast.bench.ledger.records import APART, FORMAT
from outlast.bench.report.verdict import verdict_lines
from outlast.io.write.text import csv_of

Row = dict[str, Any]


def as_data(analyses: Sequence[RunAnalysis], per_turn: bool) -> Row:
    data: Row = {"format": FORMAT, "trials": [], "comparisons": [], "verdicts": []}
    for analysis in analyses:
        run = _run(analysis, analyses)
        comparisons = [*analysis.comparisons, *analysis.totals]
        data["trials"] += [run | trial for trial in _trials(analysis)]
        data["comparisons"] += [run | row for each in comparisons for row in _comparisons(each)]
        data["verdicts"] += [run | _verdict(compared) for compared in comparisons]
        if per_turn:
            data.setdefault("turns", []).extend(run | point for point in _points(analysis))
    if len(analyses) > 1:
        data["trends"] = [
            {
                "scenario": trend.scenario,
                "arm": trend.arm,
                "provider": trend.provider,
                **_run(point.analysis, analyses),
                "measure": point.measure,
                "change": point.change,
                "settings_that_differ": point.differs,
            }
            for trend in trends(analyses)
            for point in trend.points
        ]
    return data


def as_csv(analyses: Sequence[RunAnalysis], per_turn: bool) -> str:
    rows = [
        _run(analysis, analyses) | row
        for analysis in analyses
        for row in (_points(analysis) if per_turn else _flat_trials(analysis))
    ]
    return csv_of(rows)


def _run(analysis: RunAnalysis, analyses: Sequence[RunAnalysis]) -> Row:
    if len(analyses) == 1:
        return {}
    return {"run": analysis.name, "created": analysis.run.manifest.created}


def _trials(analysis: RunAnalysis) -> Iterator[Row]:
    for trial in analysis.run.trials:
        key, live = trial.start.key, analysis.run.manifest.live
        predicted = prediction(trial, analysis.provider(key.provider)) if live else None
        yield asdict(analysis.results[key].summary) | {
            "predicted": predicted and asdict(predicted),
            "stalls": [asdict(stall) for stall in longest_stalls(trial)],
        }


def _comparisons(compared: ArmComparison) -> Iterator[Row]:
    for arm, against in compared.to_baseline.items():
        yield {
            "scenario": compared.scenario,
            "arm": arm,
            "provider": compared.provider,
            "baseline": compared.baseline,
            "measure": compared.verdict.measure,
            "steps_compared": against.steps,
            **_interval(against.ratio),
            "prompt_ratio": against.prompt_ratio and against.prompt_ratio.value,
            "cheaper_from_turn": against.cheaper_from_turn,
            "cheaper_from_step": against.cheaper_from_step,
        }


def _interval(ratio: Ratio | None) -> Row:
    low, high = ratio.interval if ratio and ratio.interval else (None, None)
    return {"ratio": ratio and ratio.value, "ratio_low": low, "ratio_high": high}


def _verdict(compared: ArmComparison) -> Row:
    return {
        "scenario": compared.scenario,
        "provider": compared.provider,
        "baseline": compared.baseline,
        **asdict(compared.verdict),
        "price_switch": compared.price_switch and asdict(compared.price_switch),
        "recorded": compared.recorded and asdict(compared.recorded),
        "text": " ".join(verdict_lines(compared)),
    }


def _points(analysis: RunAnalysis) -> Iterator[Row]:
    for compared in analysis.comparisons:
        base = compared.arms[compared.baseline]
        bases = {case: timeline(result, compared.by_step) for case, result in base.items()}
        for trials in compared.arms.values():
            for case, result in trials.items():
                for at, point in timeline(result, compared.by_step).items():
                    ratio = point.ratio_to(bases.get(case, {}).get(at))
                    yield result.summary.key._asdict() | point._asdict() | {"context_ratio": ratio}


def _flat_trials(analysis: RunAnalysis) -> Iterator[Row]:
    """A trial with its arm's comparison and place in the verdict, in one row."""
    beside = {}
    for compared in analysis.comparisons:
        for row in _comparisons(compared):
            places = ("cheapest", "longest", "forgetful")
            placed = {place: row["arm"] in getattr(compared.verdict, place) for place in places}
            if compared.recorded and row["arm"] in PREFIX:
                placed |= {f"recorded_{k}": v for k, v in asdict(compared.recorded).items()}
            beside[compared.scenario, row["arm"], compared.provider] = row | placed
    for trial in _trials(analysis):
        apart, predicted, stalls = trial.pop("apart"), trial.pop("predicted"), trial.pop("stalls")
        trial["lost_what"], trial["warnings"] = (
            "; ".join(trial["lost_what"]),
            " ".join(trial["warnings"]),
        )
        for purpose in APART:
            for figure in ("calls", "cost"):
                trial[f"{purpose}_{figure}"] = apart[purpose][figure] if purpose in apart else 0
        if predicted:
            trial |= {name: predicted[name] for name in ("prompt_error", "cached_error")}
            trial["misses"] = len(predicted["misses"])
        if stalls:
            trial[f"longest_{'modelled_' * stalls[0]['modelled']}ttft_ms"] = stalls[0]["ttft_ms"]
        yield trial | beside[trial["scenario"], trial["arm"], trial["provider"]]
