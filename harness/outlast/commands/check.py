"""Defines `outlast check`, which fails a build if a run is worse than its baseline."""

from pathlib import Path

from outlast.commands.common.decorators import Amount, Count, Name, command
from outlast.commands.common.settings import tolerances_from
from outlast.errors import InputError
from outlast.io.write.result import CommandResult


@command
def check(
    run: Name,
    *,
    baseline: Name | None = None,
    cost_tolerance: Amount | None = None,
    endurance_tolerance: Amount | None = None,
    cached_tolerance: Amount | None = None,
    kept_tolerance: Amount | None = None,
    missing_tolerance: Amount | None = None,
    break_tolerance: Count | None = None,
    loss_tolerance: Count | None = None,
    max_drift: Amount | None = None,
) -> CommandResult:
    """Fail if a run is worse than an earlier one, its baseline.

        outlast run smoke --out before
        outlast run smoke --out after
        outlast check after --baseline before --cost-tolerance 5%

    The check fails, with exit code 1, if the run costs more, runs out of context sooner, caches
    less, breaks the cache more often or loses more text. The tolerances below say how much worse
    each figure may get. It also fails if one of the baseline's trials is absent or was cut short.

    From Python, a failed check does not raise: read `passed`.
    """
    tolerances = tolerances_from(locals())
    from outlast.bench.ledger.folder import read_run
    from outlast.gate import check as gate
    from outlast.gate.display import check_result

    if baseline is None and tolerances.drift is None:
        raise InputError("there is nothing to check against. Add --baseline RUN or --max-drift 5%.")
    checked_run = read_run(Path(run))
    baseline_run = None if baseline is None else read_run(Path(baseline))
    return check_result(gate.check(checked_run, baseline_run, tolerances))
