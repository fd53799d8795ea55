"""Checks that each trial of a run ended, is no worse than its baseline, and went as predicted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from outlast.bench.analysis.accuracy import prediction
from outlast.bench.analysis.run_analysis import analyse
from outlast.bench.analysis.steps import completed_steps
from outlast.bench.analysis.trend import trends
from outlast.bench.ledger.folder import Run, StoredTrial
from outlast.bench.ledger.records import TrialKey
from outlast.bench.plugins.arm_spec import ALIASES
from outlast.errors import InputError
from outlast.gate.figures import (
    FigureCheck,
    Tolerances,
    check_against_baseline,
    check_against_prediction,
    newly_unknown_figures,
)
from outlast.gate.record_again import record_again_command
from outlast.io.write.formatting import listed, plural
from outlast.llm.providers.profile import Provider

OLDER_METHOD = (
    "The baseline is from an earlier release of Outlast, whose method has since been corrected, "
    "so a difference may come from that."
)
_CUT_SHORT_PHRASES = {"error": "ended in an error", "budget": "ran out of budget"}


@dataclass
class TrialCheck:
    """The outcome of checking one trial."""

    key: TrialKey
    problems: list[str] = field(default_factory=list)
    """What is wrong with the trial, other than a figure."""
    figures: list[FigureCheck] = field(default_factory=list)
    skipped: str | None = None
    """Why the trial could not be compared, if it could not."""

    @property
    def faults(self) -> list[str]:
        """Every reason for which the trial fails."""
        return [*self.problems, *(figure.fault for figure in self.figures if figure.fault)]

    @property
    def result(self) -> str:
        if self.faults:
            return "failed"
        return "skipped" if self.skipped else "passed"


@dataclass(frozen=True)
class Check:
    """The outcome of checking a whole run."""

    run: Run
    baseline: Run | None
    trials: list[TrialCheck]
    notes: list[str]
    record_again: str | None = None
    """The command that records the baseline again, if its method is older than the run's."""

    @property
    def passed(self) -> bool:
        """Whether no trial failed and at least one passed. A run of skipped trials fails."""
        results = {trial.result for trial in self.trials}
        return "passed" in results and "failed" not in results


def check(run: Run, baseline: Run | None, tolerances: Tolerances) -> Check:
    """Check a run against its baseline, and against its prediction if drift is limited.

    With neither, a trial passes if it ran to its end.
    """
    if tolerances.drift is not None and not run.manifest.live:
        raise InputError(
            f"--max-drift: {run.path or 'this run'} was simulated, so nothing in it was measured. "
            "Check a live run, or leave the flag out."
        )
    notes = list(baseline_notes(run, baseline)) if baseline else []
    record_again = None
    if baseline and has_older_method(baseline, run):
        notes.append(OLDER_METHOD)
        record_again = record_again_command(baseline)
    return Check(run, baseline, check_trials(run, baseline, tolerances), notes, record_again)


def check_trials(run: Run, baseline: Run | None, tolerances: Tolerances) -> list[TrialCheck]:
    """A check for each trial of the run, in order, then a failure for each that the run lacks."""
    baseline_trials = {_pairing_key(trial): trial for trial in baseline.trials} if baseline else {}
    checks = []
    for trial in run.trials:
        provider = run.manifest.providers.get(trial.start.provider) or Provider()
        counterpart = baseline_trials.get(_pairing_key(trial))
        checked = _check_trial(trial, counterpart, provider, tolerances)
        if baseline and counterpart is None and not checked.figures:
            checked.skipped = "it is not in the baseline"
        checks.append(checked)
    played = {_pairing_key(trial) for trial in run.trials}
    for key, trial in baseline_trials.items():
        if key not in played:
            problem = "it is in the baseline, but missing from this run"
            checks.append(TrialCheck(trial.start.key, [problem]))
    return checks


def has_older_method(baseline: Run, run: Run) -> bool:
    """Whether Outlast's method was corrected between the baseline and the run."""
    return baseline.manifest.revision < run.manifest.revision


def baseline_notes(run: Run, baseline: Run) -> Iterator[str]:
    """Sentences on what, besides the figures, differs between a run and its baseline."""
    if run.path and baseline.path and run.path.resolve() == baseline.path.resolve():
        yield "The run is its own baseline."
    for settings, places in _changed_settings(run, baseline).items():
        names = listed(settings, len(settings))
        yield f"The settings of {listed(places, 3)} differ from the baseline's, in {names}."
    if edited := _edited_arms(run, baseline):
        yield f"The code of {listed(edited)} has changed since the baseline."
    if resumed := sum(any(call.resumed for call in trial.calls) for trial in run.trials):
        yield f"{plural(resumed, 'trial')} went on after a pause, perhaps with a cold cache."


def unfinished(trial: StoredTrial) -> str | None:
    """How the trial was cut short, as a phrase such as "was interrupted". None if it was not."""
    if trial.end is None:
        return "was interrupted"
    phrase = _CUT_SHORT_PHRASES.get(trial.end.status)
    return f"{phrase}: {trial.end.message}" if phrase and trial.end.message else phrase


def _pairing_key(trial: StoredTrial) -> TrialKey:
    """The trial's key under its arm's usual name, since either run may have used an alias."""
    key = trial.start.key
    return key._replace(arm=ALIASES.get(key.arm, key.arm))


def _check_trial(
    trial: StoredTrial, baseline: StoredTrial | None, provider: Provider, tolerances: Tolerances
) -> TrialCheck:
    checked = TrialCheck(trial.start.key)
    if reason := unfinished(trial):
        checked.problems.append(f"it {reason}")
        return checked
    if baseline and (reason := unfinished(baseline)):
        checked.problems.append(f"it cannot be compared, as its baseline {reason}")
    elif baseline and not completed_steps(baseline):
        checked.skipped = "its baseline completed no step"
    elif baseline:
        if unknown := newly_unknown_figures(trial, baseline):
            checked.problems.append(f"the baseline knew {listed(unknown)}, and this run does not")
        if _summariser_failed(trial) and not _summariser_failed(baseline):
            checked.problems.append("its summariser failed, so these are not its true figures")
        checked.figures += check_against_baseline(trial, baseline, tolerances)
    if not completed_steps(trial):
        checked.skipped = "it completed no step"
    elif tolerances.drift is not None:
        checked.figures += check_against_prediction(prediction(trial, provider), tolerances.drift)
    return checked


def _summariser_failed(trial: StoredTrial) -> bool:
    return trial.end is not None and trial.end.summariser_failed


def _changed_settings(run: Run, baseline: Run) -> dict[tuple[str, ...], list[str]]:
    """Each set of settings that changed, and the scenarios and providers where it did."""
    places: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for trend in trends([analyse(baseline), analyse(run)]):
        settings = trend.points[-1].differs
        place = f"{trend.scenario} on {trend.provider}"
        if settings and place not in places[settings]:
            places[settings].append(place)
    return places


def _edited_arms(run: Run, baseline: Run) -> list[str]:
    old_digests = {_pairing_key(trial): trial.start.arm_digest for trial in baseline.trials}
    edited = set()
    for trial in run.trials:
        key = _pairing_key(trial)
        if key in old_digests and old_digests[key] != trial.start.arm_digest:
            edited.add(trial.start.arm)
    return sorted(edited)
