"""Predicted beside measured, and the longest stalls."""

from collections.abc import Callable, Collection, Iterator

from outlast.bench.analysis.accuracy import longest_stalls, prediction
from outlast.bench.analysis.run_analysis import RunAnalysis
from outlast.bench.ledger.records import TrialKey
from outlast.io.write.document import Table
from outlast.io.write.figures import change, seconds, whole

_MOST_STALLS = 3


def prediction_tables(analysis: RunAnalysis, most_misses: int) -> Iterator[Table]:
    name, rows, misses = namer(analysis.results), [], []
    for trial in analysis.run.trials:
        key = trial.start.key
        if not analysis.results[key].steps:
            continue
        found = prediction(trial, analysis.provider(key.provider))
        measured = found.measured_prompt_tokens, found.measured_cached_tokens
        rows.append(
            [
                name(key),
                *(whole(found.prompt_tokens), whole(measured[0]), change(found.prompt_error)),
                *(whole(found.cached_tokens), whole(measured[1]), change(found.cached_error)),
                whole(None if measured[1] is None else len(found.misses)),
            ]
        )
        misses += [(key, miss) for miss in found.misses]
    if rows:
        sides = ("predicted", "measured", "error")
        headers = [f"{kind}\n{side}" for kind in ("prompt", "cached") for side in sides]
        yield Table(
            ["trial", *headers, "misses"], rows, caption="Predicted beside measured tokens:"
        )
    if misses:
        misses.sort(key=lambda found: found[1].cached_tokens - found[1].predicted_cached_tokens)
        some = f", the {most_misses} largest" if len(misses) > most_misses else ""
        yield Table(
            ["trial", "call", "turn", "cached\npredicted", "cached\nmeasured"],
            [
                [
                    name(key) + " (just resumed)" * miss.resumed,
                    *map(whole, (miss.call, miss.turn)),
                    *map(whole, (miss.predicted_cached_tokens, miss.cached_tokens)),
                ]
                for key, miss in misses[:most_misses]
            ],
            caption=f"Misses, where the provider cached less than it could have{some}:",
        )


def stall_tables(analysis: RunAnalysis) -> Iterator[Table]:
    """Each arm's longest, or the longest few if there are few arms."""
    name = namer(analysis.results)
    stalls = [(t.start.key, stall) for t in analysis.run.trials for stall in longest_stalls(t)]
    stalls.sort(key=lambda found: -found[1].ttft_ms)
    worst = {key.arm: (key, stall) for key, stall in reversed(stalls)}
    shown = [
        found
        for at, found in enumerate(stalls)
        if at < _MOST_STALLS or found == worst[found[0].arm]
    ]
    if shown:
        yield Table(
            ["trial", "call", "turn", "first token", "uncached\ntokens", "break in"],
            [
                [
                    name(key),
                    *map(whole, (stall.call, stall.turn)),
                    seconds(stall.ttft_ms) + " (modelled)" * stall.modelled,
                    whole(stall.uncached_tokens),
                    stall.break_section or "",
                ]
                for key, stall in shown
            ],
            caption="Longest stalls:",
        )


def namer(keys: Collection[TrialKey]) -> Callable[[TrialKey], str]:
    """Names a trial by its arm, and by whatever else tells it from the others."""
    scenarios, providers, repeats = (
        len({getattr(key, part) for key in keys}) > 1 for part in ("scenario", "provider", "repeat")
    )

    def name(key: TrialKey) -> str:
        parts = [key.scenario] * scenarios + [key.arm] + [key.provider] * providers
        return " / ".join(parts) + f" #{key.repeat}" * repeats

    return name
