"""Separates an arm's own exceptions from the runner's, and describes them for the user."""

import sysconfig
import traceback
from pathlib import Path

_LIBRARY_PATHS = (
    "<frozen",
    str(Path(__file__).parents[2]),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


def let_signals_pass(error: BaseException) -> None:
    """Re-raise `error` if it only passed through the arm, even inside an exception group.

    Such errors are Ctrl-C and those by which the runner ends a trial or a run. None of them is an
    `Exception`.
    """
    from_runner = type(error).__module__.startswith("outlast.") and not isinstance(error, Exception)
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            let_signals_pass(inner)
    elif from_runner or isinstance(error, KeyboardInterrupt):
        raise error


def describe_exception(error: BaseException) -> str:
    """Describe an arm's exception in one line, with its location in the arm's own code."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, SyntaxError):
        return f"{Path(error.filename or '').name}:{error.lineno}: {error.msg}"
    locations = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").rpartition(".")[2].startswith("outlast_arm_")
        or not frame.f_code.co_filename.startswith(_LIBRARY_PATHS)
    ]
    # This never raises, though the error's own __str__ may.
    message = str(traceback.TracebackException(type(error), error, None))
    innermost = locations[-1] if locations else ""
    line = f"{type(error).__name__}{innermost}: {message}".rstrip(".: ")
    return line.encode(errors="replace").decode()
