"""Defines `outlast run`, which plays scenarios through arms and reports on them."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from outlast.bench.runner.settings import Settings
from outlast.commands.common.decorators import (
    Amount,
    AnyArm,
    Assignments,
    Count,
    Name,
    Names,
    ScenarioData,
    command,
)
from outlast.commands.common.inputs import Inputs
from outlast.commands.common.settings import run_settings_from
from outlast.errors import CutShort, InputError
from outlast.io.write.formatting import listed
from outlast.io.write.result import CommandResult
from outlast.io.write.terminal import log_error, note, warn

if TYPE_CHECKING:
    from outlast.bench.ledger.folder import Run


@command
def run(
    *scenarios: Name | ScenarioData,
    arm: AnyArm | Sequence[AnyArm] = (),
    provider: Names = (),
    set: Assignments = (),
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
    spot_check: Count | None = None,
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
    """Compare ways of handling context, on a scenario or on your logs.

        outlast run review
        outlast run bugfix --provider anthropic --arm prefix --arm summarise:threshold=0.5
        outlast run session.jsonl

    A scenario is a scripted conversation. Outlast plays it through each strategy, called an arm,
    and reports what each one costs, what it loses and when its context runs out. One play of one
    arm is a trial.

    SCENARIO is a name from `outlast list`, a YAML file, an agent's log, or a folder of such files.
    The run is simulated and free, unless you add --live or --base-url.

    From Python, an arm may also be a function, an Arm or an adapted object, and a scenario may be
    data. A trial that was cut short does not raise: read each trial's `status`.
    """
    inputs = Inputs(scenarios, arm)
    given_settings = run_settings_from(locals(), inputs)
    from outlast.bench.analysis.eligibility import LossLimits
    from outlast.bench.report.render import report_of

    folders = (None if name is None else Path(name) for name in (out, resume, replay))
    finished_run = _play(given_settings, inputs, *folders)
    loss_limits = LossLimits(given_settings.get("min_kept"), given_settings.get("max_missing"))
    result = report_of(
        [finished_run],
        per_turn=per_turn,
        # --set may rename the baseline, so a new run goes by the name that it has stored.
        baseline=given_settings.get("baseline") if resume or replay else None,
        loss_limits=loss_limits,
    )
    return replace(result, finish=lambda: _report_outcome(finished_run, given_settings))


def _require_objects(flag: str, folder: Path, given_settings: Mapping[str, Any]) -> None:
    """Raise InputError unless the Python objects that a stored run used are given again."""
    from outlast.bench.ledger.folder import read_manifest

    needed = read_manifest(folder).settings.get("from_python", ())
    if absent := [name for name in needed if name not in given_settings.get("from_python", ())]:
        raise InputError(
            f"--{flag} {folder}: a run cannot store what it was given from Python as an object: "
            f"{', '.join(absent)}. Call outlast.run with the same scenarios and arms again, and "
            f"{flag}={str(folder)!r}."
        )


def _play(
    given_settings: dict[str, Any],
    inputs: Inputs,
    out: Path | None,
    resume: Path | None,
    replay: Path | None,
) -> "Run":
    """Start, resume or replay a run, and return it. If it stops early, say how to resume it."""
    from outlast.bench.ledger.writer import default_folder
    from outlast.bench.runner.execution import run as runner
    from outlast.bench.scenario.spool import SpooledWorkload
    from outlast.parallel.processes import default_jobs
    from outlast.parallel.workers import shared_pool

    if resume and (replay or out not in (None, resume)):
        raise InputError(
            "--resume continues in the run's own folder. Leave out --replay and --out."
        )
    out = resume or out
    jobs = given_settings.get("jobs", default_jobs())
    inputs.import_jobs = jobs
    try:
        if resume:
            _require_objects("resume", resume, given_settings)
            return runner.resume(resume, given_settings, inputs)
        if replay:
            _require_objects("replay", replay, given_settings)
            return runner.replay(replay, given_settings, inputs, out or default_folder("replay"))
        settings = Settings(**given_settings)
        with nullcontext() if settings.is_live else shared_pool():
            loaded = inputs.load(settings)
            logs = sum(isinstance(workload, SpooledWorkload) for workload in loaded.workloads)
            if logs > 1 and not settings.is_live:
                loaded = replace(loaded, settings=replace(settings, jobs=jobs))
            plan = loaded.with_set_applied().plan()
            out = out or default_folder(next(iter(plan.manifest.scenarios)))
            return runner.execute(plan, out)
    except KeyboardInterrupt:
        if not replay and (command := _resume_command(out, given_settings)):
            note(f"\nGo on with: {command}")
        raise
    except CutShort as error:
        if not replay and (command := _resume_command(out, given_settings)):
            raise CutShort(f"{error}\nGo on with: {command}") from None
        raise


def _resume_command(folder: Path | None, given_settings: Mapping[str, Any]) -> str | None:
    """The whole command that goes on with the run in `folder`, or None if none has begun there."""
    from outlast.bench.ledger.folder import Run, StoredTrial, read_manifest
    from outlast.bench.runner.stored_runs.resume_command import whole_command
    from outlast.io.read.folders import is_run

    if folder is None or not is_run(folder):
        return None
    manifest = read_manifest(folder)
    unfinished = Run(manifest, [StoredTrial(start) for start in manifest.trials], folder)
    return whole_command("--resume", unfinished, given_settings)


def _report_outcome(run: "Run", given_settings: Mapping[str, Any]) -> int:
    """Print the run's warnings, errors and folder, and return the exit code."""
    from outlast.bench.runner.execution.caps import CAPS
    from outlast.bench.runner.execution.run import overspent
    from outlast.bench.runner.stored_runs.resume_command import has_live_calls_left, whole_command

    ends = [trial.end for trial in run.trials if trial.end]
    for warning in dict.fromkeys(warning for end in ends for warning in end.warnings):
        arms = dict.fromkeys(end.arm for end in ends if warning in end.warnings)
        is_of_every_arm = all(end.arm in arms for end in ends)
        warn(warning if is_of_every_arm else f"{listed([*arms])}: {warning}")
    failed = [end for end in ends if end.status in ("error", "budget")]
    # Each distinct message is printed once, under the first trial that had it.
    for message, end in {end.message: end for end in reversed(failed)}.items():
        log_error(f"{end.key}: {message}")
    if overrun := overspent(run):
        log_error(f"the run {overrun}.")
    note(f"Saved in {run.path}")
    if any(end.status == "budget" for end in failed):
        uncapped = {name: value for name, value in given_settings.items() if name not in CAPS}
        note(f"To go on, give a higher cap with: {whole_command('--resume', run, uncapped)}")
    elif failed and has_live_calls_left(run):
        note(
            "Once you have fixed that, go on with: "
            f"{whole_command('--resume', run, given_settings)}"
        )
    return CutShort.exit_code if failed or overrun else 0
