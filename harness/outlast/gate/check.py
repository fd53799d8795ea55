"""The gate: whether a run is sound, no worse than its baseline, and as predicted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from outlast.bench.analysis.accuracy import prediction
from outlast.bench.analysis.run_analysis import PREFIX, analyse
from outlast.bench.analysis.steps import completed_steps
from outlast.bench.analysis.trend import trends
from outlast.bench.ledger.folder import Run, StoredTrial
from outlast.bench.ledger.records import TrialKey
from outlast.errors import InputError
from outlast.gate.corrections import corrected, is_left_out
from outlast.gate.figures import (
    FigureCheck,
    Tolerances,
    against_baseline,
    against_prediction,
    gone_unknown,
)
from outlast.io.write.figures import listed, plural
from outlast.llm.providers.profile import Provider


@dataclass
class TrialCheck:
    key: TrialKey
    problems: list[str] = field(default_factory=list)
    """What is wrong with it, other than a figure."""
    findings: list[FigureCheck] = field(default_factory=list)
    skipped: str | None = None
    """Why it is neither passed nor failed."""

    @property
    def faults(self) -> list[str]:
        return [*self.problems, *(each.fault for each in self.findings if each.fault)]

    @property
    def result(self) -> str:
        return "failed" if self.faults else "skipped" if self.skipped else "passed"


@dataclass(frozen=True)
class Check:
    run: Run
    baseline: Run | None
    trials: list[TrialCheck]
    notes: list[str]

    @property
    def passed(self) -> bool:
        results = {trial.result for trial in self.trials}
        return "passed" in results and "failed" not in results


def check(run: Run, baseline: Run | None, allowed: Tolerances) -> Check:
    """With no baseline and no limit on drift, a trial has only to have run to its end."""
    if allowed.drift is not None and not run.manifest.live:
        raise InputError(
            f"--max-drift: {run.path or 'this run'} was simulated, so nothing in it was measured. "
            "Check a live run, or leave the flag out."
        )
    earlier = {_name_in(run, t, baseline): t for t in baseline.trials} if baseline else {}
    paired = {_name(trial): trial for trial in run.trials}
    checks = []
    excused: list[str] = []
    for trial in run.trials:
        provider = run.manifest.providers.get(trial.start.provider) or Provider()
        checked = _check_trial(trial, earlier.get(_name(trial)), provider, allowed)
        if baseline and _name(trial) not in earlier and not checked.findings:
            checked.skipped = "it is not in the baseline"
        elif baseline and (was := earlier.get(_name(trial))):
            ours = corrected(baseline.manifest, run.manifest, was.start, trial.start)
            excused += _excuse(checked, ours)
        checks.append(checked)
    for start in (trial.start for name, trial in earlier.items() if name not in paired):
        if baseline and is_left_out(baseline.manifest, run.manifest, start):
            excused.append(f"{start.key}: Outlast now leaves this log out, and says why in `run`.")
        else:
            checks.append(
                TrialCheck(start.key, ["it is in the baseline, but missing from this run"])
            )
    return Check(run, baseline, checks, [*_notes(run, baseline), *excused] if baseline else [])


def unfinished(trial: StoredTrial) -> str | None:
    """How the trial was cut short, if it was."""
    if trial.end is None:
        return "was interrupted"
    how = {"error": "ended in an error", "budget": "ran out of budget"}.get(trial.end.status)
    return f"{how}: {trial.end.message}" if how and trial.end.message else how


def _name(trial: StoredTrial) -> TrialKey:
    key = trial.start.key
    return key._replace(arm=PREFIX[0]) if key.arm in PREFIX else key


def _name_in(run: Run, trial: StoredTrial, baseline: Run) -> TrialKey:
    """Revision 1 named a log after its file, and with no flags played it on `generic`."""
    key, was = _name(trial), baseline.manifest.scenarios[trial.start.scenario]
    same = [name for name, info in run.manifest.scenarios.items() if info.source == was.source]
    if baseline.manifest.revision > 1 or not was.imported:
        return key
    scenario = same[-1] if same and key.scenario not in run.manifest.scenarios else key.scenario
    own = run.manifest.scenarios[scenario].models if scenario in run.manifest.scenarios else {}
    is_default = not any(each.manifest.settings.get("providers") for each in (run, baseline))
    provider = next(iter(own), key.provider) if is_default else key.provider
    return key._replace(scenario=scenario, provider=provider)


def _check_trial(
    trial: StoredTrial, baseline: StoredTrial | None, provider: Provider, allowed: Tolerances
) -> TrialCheck:
    checked = TrialCheck(trial.start.key)
    if how := unfinished(trial):
        checked.problems.append(f"it {how}")
        return checked
    if baseline and (how := unfinished(baseline)):
        checked.problems.append(f"its baseline is no measure, as that {how}")
    elif baseline and not completed_steps(baseline):
        checked.skipped = "its baseline completed no step"
    elif baseline:
        if unknown := gone_unknown(trial, baseline):
            checked.problems.append(f"the baseline knew {listed(unknown)}, and this run does not")
        if _summariser_failed(trial) and not _summariser_failed(baseline):
            checked.problems.append("its summariser failed, so these are not its true figures")
        checked.findings += against_baseline(trial, baseline, allowed)
    if not completed_steps(trial):
        checked.skipped = "it completed no step"
    elif allowed.drift is not None:
        checked.findings += against_prediction(prediction(trial, provider), allowed.drift)
    return checked


def _excuse(checked: TrialCheck, is_ours: Callable[[str], bool]) -> Iterator[str]:
    """Turns into notes the faults that our own corrections explain."""
    for index, found in enumerate(checked.findings):
        if found.fault and not found.figure.endswith("_drift") and is_ours(found.figure):
            checked.findings[index] = replace(found, fault=None)
            yield f"{checked.key}: {found.fault}. That is Outlast's correction, not a failure."


def _summariser_failed(trial: StoredTrial) -> bool:
    return trial.end is not None and trial.end.summariser_failed


def _notes(run: Run, baseline: Run) -> Iterator[str]:
    if run.path and baseline.path and run.path.resolve() == baseline.path.resolve():
        yield "The run is its own baseline."
    if baseline.manifest.revision < run.manifest.revision:
        yield (
            "The baseline is from an earlier release of Outlast, whose method has since been "
            "corrected. Record it again, so that every change counts."
        )
    differing: dict[str, dict[str, None]] = {}
    for trend in trends([analyse(baseline), analyse(run)]):
        if settings := trend.points[-1].differs:
            where = f"{trend.scenario} on {trend.provider}"
            differing.setdefault(listed(settings, len(settings)), {})[where] = None
    for names, places in differing.items():
        yield f"The settings of {listed(list(places), 3)} differ from the baseline's, in {names}."
    sources = {_name(trial): trial.start.arm_digest for trial in baseline.trials}
    if edited := {
        trial.start.arm
        for trial in run.trials
        if sources.get(_name(trial), trial.start.arm_digest) != trial.start.arm_digest
    }:
        yield f"The code of {listed(sorted(edited))} has changed since the baseline."
    if resumed := sum(any(call.resumed for call in trial.calls) for trial in run.trials):
        yield f"{plural(resumed, 'trial')} went on after a pause, perhaps with a cold cache."
