"""Writes the warnings that a reader needs before trusting a report's figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from outlast.bench.analysis.arm_totals import arm_totals
from outlast.bench.analysis.eligibility import STEPS_PER_SUMMARY, summarises_over_and_over
from outlast.bench.analysis.run_analysis import ArmComparison
from outlast.bench.analysis.summary import TrialSummary
from outlast.bench.report.unchanged import unchanged_lines
from outlast.io.write.formatting import listed

_MAX_WARNINGS = 8
_MAX_ARMS_NAMED = 3
# An agent that uses the scenario's opening may word it differently by this many tokens.
SAME_OPENING = 50


def caveats(comparisons: Sequence[ArmComparison], *, name_unchanged: bool = True) -> list[str]:
    """Return one line for each distinct warning, naming all the arms that it applies to.

    With `name_unchanged`, the last lines name the arms that never changed the prompt.
    """
    # The inner dicts serve as ordered sets.
    arms_by_warning: dict[str, dict[str, None]] = defaultdict(dict)
    for compared in comparisons:
        where = f" ({compared.scenario}, {compared.provider})" if len(comparisons) > 1 else ""
        for arm in arm_totals(compared):
            for trial in arm.played:
                for warning in _trial_warnings(trial):
                    arms_by_warning[warning][arm.arm + where] = None
    lines = [
        f"{listed(list(arms), _MAX_ARMS_NAMED)}: {warning}"
        for warning, arms in arms_by_warning.items()
    ]
    if len(lines) > _MAX_WARNINGS:
        shown = _MAX_WARNINGS - 1
        lines[shown:] = [f"{len(lines) - shown} more warnings are in --format json."]
    lines[:0] = _agent_lines(comparisons)
    return lines + unchanged_lines(comparisons) if name_unchanged else lines


def _agent_lines(comparisons: Sequence[ArmComparison]) -> list[str]:
    """Return a line for each agent, with its version and the size of its own opening prompt."""
    lines: dict[tuple[str, str], str] = {}
    for compared in comparisons:
        where = f" ({compared.scenario})" if len(comparisons) > 1 else ""
        trials = [trial for arm in arm_totals(compared) for trial in arm.played]
        has_other_arms = any(trial.opening_tokens is None for trial in trials)
        for trial in trials:
            own, scripted = trial.opening_tokens, trial.scenario_opening_tokens
            facts = [f"Version {trial.agent_version}."] if trial.agent_version else []
            if own is not None and scripted is not None and abs(own - scripted) > SAME_OPENING:
                facts.append(
                    f"Its cost includes its own system prompt and tools, which take {own:,} tokens "
                    f"of every call in place of the scenario's {scripted:,}."
                )
                if has_other_arms:
                    facts.append(f"To give the other arms as many, add --set opening_tokens={own}.")
            if facts:
                lines.setdefault((trial.arm, where), f"{trial.arm}{where}: {' '.join(facts)}")
    return [*lines.values()]


def _trial_warnings(trial: TrialSummary) -> Iterator[str]:
    if trial.cut_short:
        yield trial.message or f"Cut short ({trial.status})."
    if trial.summariser_failed:
        yield "The summariser failed, so these are not the arm's true figures."
    if trial.summarised is None:
        yield (
            "This run is too old to tell summarised messages from dropped ones, so all count as "
            "dropped. Run it again for a fair verdict."
        )
    if summarises_over_and_over(trial):
        yield (
            f"It summarises over and over, more than once in {STEPS_PER_SUMMARY} steps. "
            "A summary frees too little: raise its threshold, or keep less."
        )
    yield from trial.warnings
