"""Telling an arm's own exceptions from the runner's, and where in its code they arose."""

import sysconfig
import traceback
from pathlib import Path

_NOT_THE_USERS = (
    "<frozen",
    str(Path(__file__).parents[2]),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


def let_signals_pass(error: BaseException) -> None:
    """Raise what only came through the arm, even from one of its tasks.

    That is Ctrl-C, and the runner's ways to end a trial or a run, none of which is an Exception.
    """
    from_runner = type(error).__module__.startswith("outlast.") and not isinstance(error, Exception)
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            let_signals_pass(inner)
    elif from_runner or isinstance(error, KeyboardInterrupt):
        raise error


def blame(error: BaseException) -> str:
    """An exception from an arm, in one line, with the place in the arm's own code."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, SyntaxError):
        return f"{Path(error.filename or '').name}:{error.lineno}: {error.msg}"
    lines = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").rpartition(".")[2].startswith("outlast_arm_")
        or not frame.f_code.co_filename.startswith(_NOT_THE_USERS)
    ]
    # This never raises, though the error's own __str__ may.
    words = str(traceback.TracebackException(type(error), error, None))
    line = f"{type(error).__name__}{lines[-1] if lines else ''}: {words}".rstrip(".: ")
    return line.encode(errors="replace").decode()
