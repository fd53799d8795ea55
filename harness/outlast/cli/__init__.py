"""The command line. Each command calls its function of the API, and prints the result."""

import atexit
import gc
import os
import sys

import click

from outlast.api import catalogue, diagnosing, files, gating, reporting, running, serving, spending
from outlast.cli.commands import as_command
from outlast.cli.help import GroupedCommands
from outlast.display.terminal import complain, note, printing
from outlast.errors import OutlastError

_USUAL = ("table", "markdown", "json")
_COMMANDS = [
    as_command("run", running.run, *_USUAL, "csv", "html"),
    as_command("report", reporting.report, *_USUAL, "csv", "html"),
    as_command("show", reporting.show, *_USUAL),
    as_command("check", gating.check, *_USUAL, "junit"),
    as_command("tune", running.tune, *_USUAL),
    as_command("spend", spending.spend, *_USUAL, "csv", "html"),
    as_command("advise", spending.advise, *_USUAL, "csv", "html"),
    as_command("import", files.import_log),
    as_command("explain", diagnosing.explain, *_USUAL),
    as_command("record", serving.record_command),
    as_command("compare", diagnosing.compare, "markdown", "json", "table"),
    as_command("prompts", diagnosing.prompts, *_USUAL),
    as_command("serve", serving.serve_command),
    as_command("calibrate", files.calibrate),
    as_command("nightly", gating.nightly, *_USUAL),
    as_command("list", catalogue.catalogue, *_USUAL),
    as_command("init", files.init),
]
INTERRUPTED = 130
# Python's 700 spends a tenth of a short run looking for cycles that are not there.
_ALLOCATIONS_PER_COLLECTION = 20_000


@click.group(
    cls=GroupedCommands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="outlast")
def outlast() -> None:
    """Which way of handling context should your agent ship?

    Start with `outlast run review`, which plays one conversation through several strategies,
    called arms. It is simulated: free, and needs no key. For your own bill, `outlast spend`.
    """


@printing()
def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if arguments is None:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        return int(outlast.main(arguments, "outlast", standalone_mode=False) or 0)
    except OutlastError as error:
        complain(str(error))
        return error.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        note("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        if arguments is None:  # an arm may print from an exit hook, and this one runs before those
            atexit.register(os.dup2, 2, 1)
