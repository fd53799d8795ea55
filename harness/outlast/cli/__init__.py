"""The command line. A command parses, calls and prints, and imports what it needs when it runs."""

import gc
import importlib
import os
import sys

import click

from outlast.display.terminal import note
from outlast.errors import OutlastError

# Each is the `command` of the module of the same name, in the order that --help lists them.
COMMANDS = (
    "run",
    "report",
    "show",
    "check",
    "tune",
    "import",
    "explain",
    "record",
    "compare",
    "prompts",
    "serve",
    "calibrate",
    "nightly",
    "list",
    "init",
)
INTERRUPTED = 130
# Python's 700 spends a tenth of a short run looking for cycles that are not there.
_ALLOCATIONS_PER_COLLECTION = 20_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = f"{cmd_name}_" if cmd_name in ("import", "list") else cmd_name
        command: click.Command = importlib.import_module(f"outlast.cli.{module}").command
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="outlast")
def outlast() -> None:
    """Which way of handling context should your agent ship?

    Start with `outlast run review`. It is simulated: free, and needs no key.
    """


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if arguments is None:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        return int(outlast.main(arguments, "outlast", standalone_mode=False) or 0)
    except OutlastError as error:
        note(f"error: {error}")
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
