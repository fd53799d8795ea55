"""Reports for programs: JSON and CSV."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from outlast.analysis.accuracy import longest_stalls, prediction
from outlast.analysis.comparison import Ratio
from outlast.analysis.study import PREFIX, Contest, Study
from outlast.analysis.timeline import timeline
from outlast.analysis.trend import trends
from outlast.ledger.records import APART, FORMAT
from outlast.reports.verdict import verdict_lines

Row = dict[str, Any]
_FORMULA_OPENINGS = ("=", "+", "-", "@")


def as_json(studies: Sequence[Study], per_turn: bool) -> str:
    data: Row = {"format": FORMAT, "trials": [], "comparisons": [], "verdicts": []}
    for study in studies:
        run = _run(study, studies)
        contests = [*study.contests, *study.totals]
        data["trials"] += [run | trial for trial in _trials(study)]
        data["comparisons"] += [run | row for contest in contests for row in _comparisons(contest)]
        data["verdicts"] += [run | _verdict(contest) for contest in contests]
        if per_turn:
            data.setdefault("turns", []).extend(run | point for point in _points(study))
    if len(studies) > 1:
        data["trends"] = [
            {
                "scenario": trend.scenario,
                "arm": trend.arm,
                "provider": trend.provider,
                **_run(night.study, studies),
                "measure": night.measure,
                "change": night.change,
                "settings_that_differ": night.differs,
            }
            for trend in trends(studies)
            for night in trend.nights
        ]
    return json.dumps(data, indent=2)


def as_csv(studies: Sequence[Study], per_turn: bool) -> str:
    rows = [
        _run(study, studies) | row
        for study in studies
        for row in (_points(study) if per_turn else _flat_trials(study))
    ]
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _run(study: Study, studies: Sequence[Study]) -> Row:
    if len(studies) == 1:
        return {}
    return {"run": study.name, "created": study.run.manifest.created}


def _trials(study: Study) -> Iterator[Row]:
    for trial in study.run.trials:
        key = trial.start.key
        predicted = (
            prediction(trial, study.provider(key.provider)) if study.run.manifest.live else None
        )
        yield asdict(study.outcomes[key].summary) | {
            "predicted": predicted and asdict(predicted),
            "stalls": [asdict(stall) for stall in longest_stalls(trial)],
        }


def _comparisons(contest: Contest) -> Iterator[Row]:
    for arm, comparison in contest.comparisons.items():
        yield {
            "scenario": contest.scenario,
            "arm": arm,
            "provider": contest.provider,
            "baseline": contest.baseline,
            "measure": contest.verdict.measure,
            "steps_compared": comparison.steps,
            **_interval(comparison.ratio),
            "prompt_ratio": comparison.prompt_ratio and comparison.prompt_ratio.value,
            "cheaper_from_turn": comparison.cheaper_from_turn,
            "cheaper_from_step": comparison.cheaper_from_step,
        }


def _interval(ratio: Ratio | None) -> Row:
    low, high = ratio.interval if ratio and ratio.interval else (None, None)
    return {"ratio": ratio and ratio.value, "ratio_low": low, "ratio_high": high}


def _verdict(contest: Contest) -> Row:
    return {
        "scenario": contest.scenario,
        "provider": contest.provider,
        "baseline": contest.baseline,
        **asdict(contest.verdict),
        "price_switch": contest.price_switch and asdict(contest.price_switch),
        "recorded": contest.recorded and asdict(contest.recorded),
        "text": " ".join(verdict_lines(contest)),
    }


def _points(study: Study) -> Iterator[Row]:
    for contest in study.contests:
        base = contest.arms[contest.baseline]
        bases = {case: timeline(outcome, contest.by_step) for case, outcome in base.items()}
        for trials in contest.arms.values():
            for case, outcome in trials.items():
                for at, point in timeline(outcome, contest.by_step).items():
                    ratio = point.ratio_to(bases.get(case, {}).get(at))
                    yield outcome.summary.key._asdict() | point._asdict() | {"context_ratio": ratio}


def _flat_trials(study: Study) -> Iterator[Row]:
    """A trial with its arm's comparison and place in the verdict, in one row."""
    beside = {}
    for contest in study.contests:
        for row in _comparisons(contest):
            places = ("cheapest", "longest", "forgetful")
            placed = {place: row["arm"] in getattr(contest.verdict, place) for place in places}
            if contest.recorded and row["arm"] in PREFIX:
                placed |= {f"recorded_{k}": v for k, v in asdict(contest.recorded).items()}
            beside[contest.scenario, row["arm"], contest.provider] = row | placed
    for trial in _trials(study):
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


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that opens like a formula, unless a quote comes first."""
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_OPENINGS) or value[:1] == "\t"
    ):
        return f"'{value}"
    return value
