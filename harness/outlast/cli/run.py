"""outlast run"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from outlast.cli.options import AMOUNT, COUNT, PATH, POSITIVE, SECONDS, emit
from outlast.cli.report import report_options
from outlast.display.terminal import note, warn
from outlast.errors import CutShort, InputError

if TYPE_CHECKING:
    from outlast.ledger.folder import Run


@click.command()
@click.argument("scenarios", nargs=-1, metavar="SCENARIO...")
@click.option(
    "--arm", "arms", multiple=True, metavar="ARM", help="NAME[:key=value,...], A+B or FILE.py."
)
@click.option(
    "--provider", "providers", multiple=True, metavar="P", help="A bundled name or a file."
)
@click.option("--turns", type=POSITIVE, help="Play only the first N turns.")
@click.option(
    "--context-limit", type=POSITIVE, help="Replace the scenario's and provider's limits."
)
@click.option("--repeats", type=POSITIVE, help="Play each trial N times, on paired seeds.")
@click.option("--seed", type=int, help="For generated text and choices. Default: 0.")
@click.option("--price", metavar="IN,CACHED,OUT[,WRITE]", help="US dollars per million tokens.")
@click.option("--live", is_flag=True, help="Call the provider's real endpoint.")
@click.option("--base-url", metavar="URL", help="Call this OpenAI-compatible endpoint.")
@click.option("--model", help="The model to ask for.")
@click.option("--api-key-env", metavar="NAME", help="The environment variable that holds the key.")
@click.option(
    "--stream/--no-stream", default=True, help="Streaming, the default, times the first token."
)
@click.option(
    "--replies", type=click.Choice(["script", "live"]), help="Whose replies history holds."
)
@click.option("--real-time", is_flag=True, help="Wait out the scenario's pauses when live.")
@click.option("--probe", is_flag=True, help="Ask the live model for each planted fact.")
@click.option(
    "--allow-outside-files", is_flag=True, help="Let a scenario send files from anywhere."
)
@click.option("--max-cost", type=AMOUNT, metavar="USD", help="Stop before a call could pass this.")
@click.option("--token-budget", type=COUNT, help="The same, in prompt and output tokens.")
@click.option("--retries", type=COUNT, help="Further attempts at a failed call. Default: 6.")
@click.option("--timeout", type=SECONDS, help="For each attempt. Default: 10m.")
@click.option("--jobs", type=POSITIVE, help="Play N trials at once.")
@click.option("--scheduler", metavar="ADDRESS", help="Send simulated trials to a Dask cluster.")
@click.option("--out", type=PATH, metavar="DIR", help="Default: results/<time>-<scenario>.")
@click.option("--resume", type=PATH, metavar="DIR", help="Go on with an unfinished run.")
@click.option("--replay", type=PATH, metavar="DIR", help="Run against a run's recorded responses.")
@report_options
@click.pass_context
def command(
    ctx: click.Context,
    /,
    out: Path | None,
    resume: Path | None,
    replay: Path | None,
    format_: str,
    output: Path | None,
    per_turn: bool,
    **options: Any,
) -> int:
    """Play scenarios through arms, and compare them.

    SCENARIO is a bundled name, a YAML file, an agent's log or a folder of logs. The run is
    simulated unless you add --live or --base-url.
    """
    from outlast.reports.render import render

    given = {
        name: value
        for name, value in options.items()
        if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT and value != ()
    }
    run = _play(given, out, resume, replay)
    emit(render([run], format_, per_turn=per_turn, baseline=given.get("baseline")), output)
    return _close(run)


def _play(
    given: dict[str, Any], out: Path | None, resume: Path | None, replay: Path | None
) -> "Run":
    from outlast.ledger.folder import is_run
    from outlast.ledger.writer import default_folder
    from outlast.runner import run as runner
    from outlast.runner.plan import make_plan
    from outlast.runner.settings import Settings

    if resume and (replay or out not in (None, resume)):
        raise InputError("--resume goes on in its own folder. Leave out --replay and --out.")
    out = resume or out
    try:
        if resume:
            return runner.resume(resume, given)
        if replay:
            return runner.replay(replay, given, out or default_folder("replay"))
        plan = make_plan(Settings(**given))
        out = out or default_folder(next(iter(plan.manifest.scenarios)))
        return runner.execute(plan, out)
    except KeyboardInterrupt:
        if out and is_run(out) and not replay:
            note(f"\nGo on with: outlast run --resume {out}")
        raise


def _close(run: "Run") -> int:
    """Say what went wrong and where the run is, and give the exit code."""
    ends = [trial.end for trial in run.trials if trial.end]
    for warning in dict.fromkeys(warning for end in ends for warning in end.warnings):
        warn(warning)
    failed = [end for end in ends if end.status in ("error", "budget")]
    for message, end in {end.message: end for end in reversed(failed)}.items():
        note(f"error: {end.key}: {message}")
    note(f"Saved in {run.path}")
    if any(end.status == "budget" for end in failed):
        note(f"To go on, give a higher cap with: outlast run --resume {run.path}")
    return CutShort.exit_code if failed else 0
