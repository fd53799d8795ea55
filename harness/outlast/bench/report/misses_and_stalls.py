"""Builds the tables of how an endpoint behaved: its cache misses and its longest stalls.

For a live run, they set the tokens that the simulator predicted beside those that the provider
reported. A stall is a long wait for the first token.
"""

from collections.abc import Callable, Collection, Iterator

from outlast.bench.analysis.accuracy import longest_stalls, prediction
from outlast.bench.analysis.run_analysis import RunAnalysis
from outlast.bench.ledger.records import TrialKey
from outlast.io.write.document import Table
from outlast.io.write.formatting import change, seconds, whole

_STALLS_ALWAYS_SHOWN = 3


def prediction_tables(analysis: RunAnalysis, max_misses: int) -> Iterator[Table]:
    """Yield a table of predicted and measured tokens, and then one of the largest cache misses."""
    name = trial_namer(analysis.results)
    rows = []
    misses = []
    for trial in analysis.run.trials:
        key = trial.start.key
        if not analysis.results[key].steps:
            continue
        predicted = prediction(trial, analysis.provider(key.provider))
        reports_cache = predicted.measured_cached_tokens is not None
        rows.append(
            [
                name(key),
                whole(predicted.prompt_tokens),
                whole(predicted.measured_prompt_tokens),
                change(predicted.prompt_error),
                whole(predicted.cached_tokens),
                whole(predicted.measured_cached_tokens),
                change(predicted.cached_error),
                whole(len(predicted.misses) if reports_cache else None),
            ]
        )
        misses += [(key, miss) for miss in predicted.misses]
    if rows:
        sides = ("predicted", "measured", "error")
        headers = [f"{kind}\n{side}" for kind in ("prompt", "cached") for side in sides]
        yield Table(
            ["trial", *headers, "misses"], rows, caption="Predicted beside measured tokens:"
        )
    if misses:
        misses.sort(key=lambda pair: pair[1].cached_tokens - pair[1].predicted_cached_tokens)
        which = f", the {max_misses} largest" if len(misses) > max_misses else ""
        yield Table(
            ["trial", "call", "turn", "cached\npredicted", "cached\nmeasured"],
            [
                [
                    name(key) + (" (just resumed)" if miss.resumed else ""),
                    whole(miss.call),
                    whole(miss.turn),
                    whole(miss.predicted_cached_tokens),
                    whole(miss.cached_tokens),
                ]
                for key, miss in misses[:max_misses]
            ],
            caption=f"Misses, where the provider cached less than it could have{which}:",
        )


def stall_tables(analysis: RunAnalysis) -> Iterator[Table]:
    """Yield a table of the run's few longest stalls and each arm's longest, if there are any."""
    name = trial_namer(analysis.results)
    stalls = [
        (trial.start.key, stall) for trial in analysis.run.trials for stall in longest_stalls(trial)
    ]
    stalls.sort(key=lambda pair: -pair[1].ttft_ms)
    longest_by_arm = {key.arm: (key, stall) for key, stall in reversed(stalls)}
    shown = [
        (key, stall)
        for rank, (key, stall) in enumerate(stalls)
        if rank < _STALLS_ALWAYS_SHOWN or (key, stall) == longest_by_arm[key.arm]
    ]
    if shown:
        yield Table(
            ["trial", "call", "turn", "first token", "uncached\ntokens", "break in"],
            [
                [
                    name(key),
                    whole(stall.call),
                    whole(stall.turn),
                    seconds(stall.ttft_ms) + (" (modelled)" if stall.modelled else ""),
                    whole(stall.uncached_tokens),
                    stall.break_section or "",
                ]
                for key, stall in shown
            ],
            caption="Longest stalls:",
        )


def trial_namer(keys: Collection[TrialKey]) -> Callable[[TrialKey], str]:
    """Return a function that names a trial by its arm, and by whatever else varies among `keys`."""
    several_scenarios = len({key.scenario for key in keys}) > 1
    several_providers = len({key.provider for key in keys}) > 1
    several_repeats = len({key.repeat for key in keys}) > 1

    def name(key: TrialKey) -> str:
        label = key.arm
        if several_scenarios:
            label = f"{key.scenario} / {label}"
        if several_providers:
            label += f" / {key.provider}"
        if several_repeats:
            label += f" #{key.repeat}"
        return label

    return name
