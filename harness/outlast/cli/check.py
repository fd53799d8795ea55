"""`outlast check`, and the options that `nightly` shares with it."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from outlast.cli.options import COUNT, PATH, emit, output_options
from outlast.cli.shared import Share
from outlast.display.terminal import note
from outlast.errors import CheckFailed, InputError

if TYPE_CHECKING:
    from outlast.gate.tolerances import Tolerances

_TOLERANCES = (
    ("--cost-tolerance", "cost", Share(), "How much more the same work may cost. Default: 2%."),
    ("--endurance-tolerance", "endurance", Share(), "How much less it may last. Default: 0%."),
    ("--cached-tolerance", "cached", Share(), "How far the cached share may fall. Default: 2%."),
    ("--kept-tolerance", "kept", Share(), "How far `kept` may fall. Default: no limit."),
    ("--break-tolerance", "breaks", COUNT, "How many more breaks there may be. Default: 0."),
    ("--loss-tolerance", "losses", COUNT, "The same, for lost and for forgotten. Default: 0."),
    ("--max-drift", "drift", Share(), "Fail if predicted tokens are further from measured ones."),
)


def tolerance_options(command: Callable[..., int]) -> Callable[..., int]:
    """Gives the parameter `allowed`, a Tolerances."""

    @wraps(command)
    def gathered(**options: Any) -> int:
        from outlast.gate.tolerances import Tolerances

        given = {name: options.pop(name) for _, name, _, _ in _TOLERANCES}
        allowed = Tolerances(**{name: value for name, value in given.items() if value is not None})
        return command(allowed=allowed, **options)

    decorated: Callable[..., int] = gathered
    for flag, name, kind, text in reversed(_TOLERANCES):
        decorated = click.option(flag, name, type=kind, help=text)(decorated)
    return decorated


@click.command("check")
@click.argument("folder", metavar="RUN", type=PATH)
@click.option("--baseline", type=PATH, metavar="RUN", help="The run to be no worse than.")
@tolerance_options
@output_options("table", "markdown", "json", "junit")
def command(
    folder: Path, baseline: Path | None, allowed: "Tolerances", format_: str, output: Path | None
) -> int:
    """The CI gate: fail if a run is worse than its baseline.

    It fails, with exit code 1, on more cost, earlier exhaustion, more breaks, more lost or
    forgotten, a lower cached share, or a trial that is missing or was cut short.
    """
    from outlast.gate.check import check
    from outlast.gate.display import conclusion, render_check
    from outlast.ledger.folder import read_run

    if baseline is None and allowed.drift is None:
        raise InputError("there is nothing to check against. Add --baseline RUN or --max-drift 5%.")
    found = check(read_run(folder), read_run(baseline) if baseline else None, allowed)
    emit(render_check(found, format_), output)
    if output:
        note(conclusion(found))
    return 0 if found.passed else CheckFailed.exit_code
