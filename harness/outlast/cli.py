"""Runs the `outlast` command line, and turns each error into a message and an exit code.

Each command is a Python function in `outlast.commands`, whose keywords are its flags.
"""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from outlast.commands.advise import advise
from outlast.commands.calibrate import calibrate
from outlast.commands.check import check
from outlast.commands.common.click_command import as_command, until_interrupted
from outlast.commands.compare import compare
from outlast.commands.explain import explain
from outlast.commands.import_log import import_log
from outlast.commands.init import init
from outlast.commands.list import catalogue
from outlast.commands.nightly import nightly
from outlast.commands.prompts import prompts
from outlast.commands.record import record
from outlast.commands.report import report
from outlast.commands.run import run
from outlast.commands.serve import serve
from outlast.commands.show import show
from outlast.commands.spend import spend
from outlast.commands.sweep import sweep
from outlast.commands.tune import tune
from outlast.errors import CutShort, OutlastError
from outlast.io.write.saving import DISK_FAULTS
from outlast.io.write.terminal import (
    PIPE_CLOSED,
    discard,
    log_error,
    note,
    printing,
    use_utf8_when_redirected,
)

INTERRUPTED = 130
# The headings of `outlast --help`, and the commands under each.
_HELP_SECTIONS = {
    "Choose a strategy": "run report show sweep tune list init",
    "Cut your agent's bill, from its logs": "spend advise import",
    "Find out why a cache broke": "explain record compare prompts",
    "Guard against regressions in CI": "check nightly",
    "Stand in for an endpoint, or measure one": "serve calibrate",
}
_COMMON_FORMATS = ("table", "markdown", "json")
_COMMANDS = [
    as_command("run", run, *_COMMON_FORMATS, "csv", "html"),
    as_command("report", report, *_COMMON_FORMATS, "csv", "html"),
    as_command("show", show, *_COMMON_FORMATS),
    as_command("check", check, *_COMMON_FORMATS, "junit"),
    as_command("sweep", sweep, *_COMMON_FORMATS, "csv", "html"),
    as_command("tune", tune, *_COMMON_FORMATS),
    as_command("spend", spend, *_COMMON_FORMATS, "csv", "html"),
    as_command("advise", advise, *_COMMON_FORMATS, "csv", "html"),
    as_command("import", import_log),
    as_command("explain", explain, *_COMMON_FORMATS, "html"),
    as_command("record", until_interrupted(record)),
    as_command("compare", compare, "markdown", "json", "table"),
    as_command("prompts", prompts, *_COMMON_FORMATS),
    as_command("serve", until_interrupted(serve)),
    as_command("calibrate", calibrate),
    as_command("nightly", nightly, *_COMMON_FORMATS),
    as_command("list", catalogue, *_COMMON_FORMATS),
    as_command("init", init),
]
_LONGEST_SUMMARY = 80
# With Python's default of 700, garbage collection takes a tenth of a short run and frees nothing.
_ALLOCATIONS_PER_COLLECTION = 100_000
_LARGE_BLOCK = 8_000_000


@printing()
def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if arguments is None:
        _tune_process()
    try:
        use_utf8_when_redirected()
        return int(outlast.main(arguments, "outlast", standalone_mode=False) or 0)
    except OutlastError as error:
        log_error(str(error))
        return error.exit_code
    except click.ClickException as error:
        try:
            error.show()
        except OSError:
            discard(sys.stderr)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        note("Interrupted.")
        return INTERRUPTED
    except OSError as error:  # The disk may fill while help or a temporary file is written.
        if error.errno not in DISK_FAULTS:
            raise
        discard(sys.stdout)
        log_error(f"cannot write: {error.strerror}. Make room, and try again.")
        return CutShort.exit_code
    finally:
        if arguments is None:
            # An arm may print from an exit hook. This hook runs first, and sends that to stderr.
            atexit.register(os.dup2, 2, 1)


@contextmanager
def _handling_closed_pipe() -> Iterator[None]:
    """Exit with 0 on a closed pipe. Click would give 1, the exit code of a failed check."""
    try:
        yield
    except BrokenPipeError:
        discard(sys.stdout)
        note(PIPE_CLOSED)
        raise click.exceptions.Exit from None


class _CommandGroup(click.Group):
    """The group of all commands, whose --help lists them by the job that they do."""

    make_context = _handling_closed_pipe()(click.Group.make_context)
    invoke = _handling_closed_pipe()(click.Group.invoke)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in _HELP_SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    (name.ljust(width), self.commands[name].get_short_help_str(_LONGEST_SUMMARY))
                    for name in names.split()
                )


@click.group(
    cls=_CommandGroup,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="outlast")
def outlast() -> None:
    """Which way of handling context should your agent ship?

    Outlast plays one scripted conversation through several strategies, called arms. It shows what
    each costs, what it loses and when its context runs out.

    To try it, type `outlast run review`. That run is simulated, so it is free and needs no key. To
    see your own agent's bill, type `outlast spend`. For examples of any command, type `outlast
    COMMAND --help`.
    """


def _tune_process() -> None:
    """Set up garbage collection and memory so that a short run takes less CPU time."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # The collections at exit are slow, and we leave nothing to close.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle threads spin, and our sums are tiny.
    bytes(_LARGE_BLOCK)  # Once it has freed such a block, glibc reuses memory for smaller ones.
