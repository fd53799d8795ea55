"""Playing scenarios."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from outlast.bench.runner.settings import Settings
from outlast.commands.calling import Amount, AnyArm, Count, Name, Names, ScenarioData, command
from outlast.commands.inputs import Inputs
from outlast.commands.settings import stated
from outlast.errors import CutShort, InputError
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import complain, note, warn

if TYPE_CHECKING:
    from outlast.bench.ledger.folder import Run


@command
def run(
    *scenarios: Name | ScenarioData,
    arm: AnyArm | Sequence[AnyArm] = (),
    provider: Names = (),
    turns: Count | None = None,
    context_limit: Count | None = None,
    repeats: Count | None = None,
    seed: int | None = None,
    price: str | None = None,
    prices: Name | None = None,
    ideal_cache: bool = False,
    live: bool = False,
    base_url: str | None = None,
    model: str | None = None,
    api: Literal["chat", "anthropic", "responses"] | None = None,
    api_key_env: str | None = None,
    stream: bool | None = None,
    replies: Literal["script", "live"] | None = None,
    real_time: bool = False,
    probe: bool = False,
    allow_outside_files: bool = False,
    max_cost: Amount | None = None,
    max_total_tokens: Count | None = None,
    retries: Count | None = None,
    timeout: Amount | None = None,
    jobs: Count | None = None,
    scheduler: str | None = None,
    out: Name | None = None,
    resume: Name | None = None,
    replay: Name | None = None,
    per_turn: bool = False,
    baseline: str | None = None,
    min_kept: Amount | None = None,
    max_missing: Amount | None = None,
) -> CommandResult:
    """Compare strategies (arms) on a scenario or on your logs.

    A scenario is a bundled name, a YAML file, an agent's log or a folder of logs. The run is
    simulated unless you add --live or --base-url.

    From Python, an arm may also be a function, an Arm or an adapted object, and a scenario may be
    data. A trial that was cut short does not raise: read each trial's `status`.
    """
    inputs = Inputs(scenarios, arm)
    given = stated(locals(), inputs)
    from outlast.bench.analysis.eligibility import LossLimits
    from outlast.bench.report.render import report_of

    folders = (None if name is None else Path(name) for name in (out, resume, replay))
    played = _play(given, inputs, *folders)
    bar = LossLimits(given.get("min_kept"), given.get("max_missing"))
    result = report_of([played], per_turn=per_turn, baseline=given.get("baseline"), bar=bar)
    return replace(result, finish=lambda: _close(played, given))


@command
def tune(
    *scenarios: Name | ScenarioData,
    arm: AnyArm | Sequence[AnyArm] = (),
    min_kept: Amount | None = None,
    max_missing: Amount | None = None,
    provider: Names = (),
    price: str | None = None,
    prices: Name | None = None,
    ideal_cache: bool = False,
    turns: Count | None = None,
    context_limit: Count | None = None,
    repeats: Count = 1,
    seed: int = 0,
    scheduler: str | None = None,
    jobs: Count | None = None,
) -> CommandResult:
    """Search the arms and their settings for the best."""
    inputs = Inputs(scenarios, arm)
    given = stated(locals(), inputs)
    from outlast.bench.runner.workers import every_core
    from outlast.bench.tuning import tune as tuning
    from outlast.bench.tuning.display import tuning_result

    settings = Settings(**{"jobs": every_core(), **given})
    if len(set(settings.providers)) > 1:
        raise InputError(
            "--provider: the best arm depends on the provider. Tune for one at a time."
        )
    inputs.import_jobs = settings.jobs
    workloads = inputs.load_workloads(settings.scenarios, settings.prices)
    return tuning_result(tuning.tune(settings, workloads, inputs.load_arms()))


def _require_objects(flag: str, folder: Path, given: Mapping[str, Any]) -> None:
    from outlast.bench.ledger.folder import read_manifest

    needed = read_manifest(folder).settings.get("from_python", ())
    if absent := [name for name in needed if name not in given.get("from_python", ())]:
        raise InputError(
            f"--{flag} {folder}: a run cannot store what it was given from Python as an object: "
            f"{', '.join(absent)}. Call outlast.run with the same scenarios and arms again, and "
            f"{flag}={str(folder)!r}."
        )


def _play(
    given: dict[str, Any],
    inputs: Inputs,
    out: Path | None,
    resume: Path | None,
    replay: Path | None,
) -> "Run":
    from outlast.bench.ledger.writer import default_folder
    from outlast.bench.runner import run as runner
    from outlast.bench.runner.plan import make_plan
    from outlast.bench.runner.workers import every_core, one_pool
    from outlast.bench.scenario.spool import SpooledWorkload

    if resume and (replay or out not in (None, resume)):
        raise InputError("--resume goes on in its own folder. Leave out --replay and --out.")
    out, jobs = resume or out, given.get("jobs", every_core())
    inputs.import_jobs = jobs
    try:
        if resume:
            _require_objects("resume", resume, given)
            return runner.resume(resume, given, inputs)
        if replay:
            _require_objects("replay", replay, given)
            return runner.replay(replay, given, inputs, out or default_folder("replay"))
        settings = Settings(**given)
        with nullcontext() if settings.is_live else one_pool():
            workloads = inputs.load_workloads(settings.scenarios, settings.prices)
            if (
                not settings.is_live
                and sum(isinstance(each, SpooledWorkload) for each in workloads) > 1
            ):
                settings = replace(settings, jobs=jobs)
            plan = make_plan(settings, workloads, inputs.load_arms())
            out = out or default_folder(next(iter(plan.manifest.scenarios)))
            return runner.execute(plan, out)
    except KeyboardInterrupt:
        if not replay and (command := _resume_command(out, given)):
            note(f"\nGo on with: {command}")
        raise
    except CutShort as error:
        if not replay and (command := _resume_command(out, given)):
            raise CutShort(f"{error}\nGo on with: {command}") from None
        raise


def _resume_command(folder: Path | None, given: Mapping[str, Any]) -> str | None:
    """The whole command that goes on with the run in `folder`, or None if none has begun there."""
    from outlast.bench.ledger.folder import Run, StoredTrial, read_manifest
    from outlast.bench.runner.resume_command import whole_command
    from outlast.io.read.folders import is_run

    if folder is None or not is_run(folder):
        return None
    manifest = read_manifest(folder)
    unfinished = Run(manifest, [StoredTrial(start) for start in manifest.trials], folder)
    return whole_command("--resume", unfinished, given)


def _close(run: "Run", given: Mapping[str, Any]) -> int:
    """Say what went wrong and where the run is, and give the exit code."""
    from outlast.bench.runner.caps import CAPS
    from outlast.bench.runner.resume_command import whole_command
    from outlast.bench.runner.run import overspent

    ends = [trial.end for trial in run.trials if trial.end]
    for warning in dict.fromkeys(warning for end in ends for warning in end.warnings):
        warn(warning)
    failed = [end for end in ends if end.status in ("error", "budget")]
    for message, end in {end.message: end for end in reversed(failed)}.items():
        complain(f"{end.key}: {message}")
    if overrun := overspent(run):
        complain(f"the run {overrun}.")
    note(f"Saved in {run.path}")
    if any(end.status == "budget" for end in failed):
        uncapped = {name: value for name, value in given.items() if name not in CAPS}
        note(f"To go on, give a higher cap with: {whole_command('--resume', run, uncapped)}")
    elif failed and run.manifest.live:
        note(f"Once that is put right, go on with: {whole_command('--resume', run, given)}")
    return CutShort.exit_code if failed or overrun else 0
