"""Defines `outlast show`, which prints one call of a stored run."""

from dataclasses import replace
from pathlib import Path

from outlast.commands.common.decorators import Name, command
from outlast.commands.common.privacy import is_private
from outlast.errors import InputError
from outlast.io.write.result import CommandResult


@command
def show(
    run: Name,
    *,
    call: int | None = None,
    arm: str | None = None,
    scenario: str | None = None,
    provider: str | None = None,
    repeat: int | None = None,
    full: bool = False,
) -> CommandResult:
    """Show what one model call sent, and what changed since the last.

        outlast show results/first --arm prefix --call 3

    RUN is a folder that `outlast run` wrote. If the run had a spot check, leave out --call to list
    the model's answers.
    """
    from outlast.bench.ledger.folder import read_run
    from outlast.bench.report.call import call_result, find_call, matching_trials
    from outlast.bench.report.spot_check import answers_result

    wanted = {"arm": arm, "scenario": scenario, "provider": provider, "repeat": repeat}
    if call is not None:
        result = call_result(find_call(Path(run), call, **wanted), full=full)
    elif (stored := read_run(Path(run))).manifest.spot_check_models:
        result = answers_result(matching_trials(stored, **wanted))
    else:
        raise InputError("--call is missing. Give a call's number, such as --call 1.")
    return replace(result, private=is_private(run))
