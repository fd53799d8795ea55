"""The command line. Each command calls its function of the API, and prints the result."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from outlast.api import catalogue, diagnosing, files, gating, reporting, running, serving, spending
from outlast.cli.commands import as_command
from outlast.cli.help import GroupedCommands
from outlast.display.saving import DISK_FAULTS
from outlast.display.terminal import (
    PIPE_CLOSED,
    complain,
    discard,
    note,
    printing,
    use_utf8_when_redirected,
)
from outlast.errors import CutShort, OutlastError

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
_ALLOCATIONS_PER_COLLECTION = 100_000
_LARGE_BLOCK = 8_000_000


@contextmanager
def _reader_may_leave() -> Iterator[None]:
    """Click answers a closed pipe with 1, which is the exit code of a failed check."""
    try:
        yield
    except BrokenPipeError:
        discard(sys.stdout)
        note(PIPE_CLOSED)
        raise click.exceptions.Exit from None


class _Commands(GroupedCommands):
    make_context = _reader_may_leave()(GroupedCommands.make_context)
    invoke = _reader_may_leave()(GroupedCommands.invoke)


@click.group(
    cls=_Commands,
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
        _tune_process()
    try:
        use_utf8_when_redirected()
        return int(outlast.main(arguments, "outlast", standalone_mode=False) or 0)
    except OutlastError as error:
        complain(str(error))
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
    except OSError as error:  # as when help is printed, or a temporary file is written
        if error.errno not in DISK_FAULTS:
            raise
        discard(sys.stdout)
        complain(f"cannot write: {error.strerror}. Make room, and try again.")
        return CutShort.exit_code
    finally:
        if arguments is None:  # an arm may print from an exit hook, and this one runs before those
            atexit.register(os.dup2, 2, 1)


def _tune_process() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # the collections at exit are slow, and we leave nothing to close
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle ones spin, and our sums are tiny
    bytes(_LARGE_BLOCK)  # once it has freed such a block, glibc reuses memory for smaller ones
