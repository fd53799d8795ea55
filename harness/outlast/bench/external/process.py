"""Runs a program as a child process, with limits on how long it takes and how much it prints."""

import os
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, cast

from outlast.bench.external import supervisor
from outlast.bench.external.scratch import Scratch
from outlast.io.read import limits
from outlast.io.write.terminal import printable

_MOST_UNREAD_BYTES = limits.REQUEST_BYTES
_MOST_SHOWN_BYTES = 20_000
_LAST_LINES = 4
# A stack's frames, and lines of mere punctuation, would crowd out the error itself.
_SAYS_NOTHING = re.compile(rb'\s+(at |File ")|\W*$|Traceback \(most')
_LAST_LINE_CHARACTERS = 200
_PIPE_BYTES = 1 << 16
# A line that is kept takes about this much memory beyond its length.
_LINE_OVERHEAD_BYTES = 100
_EXIT_SECONDS = 2
_FLOODED = f"printed more than {_MOST_UNREAD_BYTES // limits.MEGABYTE} MB without answering"
_PRINT_LESS = "Make it print less"
RUN_BY_HAND = "Run its command by hand to see why"
ASKS_FOR_SERVER_EDITS = (
    "asks the server to edit its history (`context_management`), which is not simulated for a "
    "program. Turn that off, and compare it with a server-side arm, such as anthropic-clearing"
)


class ProgramFailed(Exception):
    """A program cannot go on. The message follows the arm's name, and ends with a next step."""


class _EndOfOutput:
    """A reader's notice to `receive` that the program has closed its stdout, or floods a pipe."""

    def __init__(self, *, flooded: bool) -> None:
        self.flooded = flooded


class ProgramProcess:
    """A running program. `close` ends it and all its descendants, and so does Outlast's own end.

    Its lines on stdout, and whatever other threads `post`, arrive in order through `receive`.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        folder: Path,
        environment: Mapping[str, str],
        scratch: Scratch,
        timeout: float,
        quiet: bool = False,
        reads_stdout: bool = True,
        inbox: SimpleQueue[object] | None = None,
    ) -> None:
        """Start `command` in `folder`.

        Its stderr is passed on to ours, unless it is `quiet`. Without `reads_stdout`, its stdout
        is treated as its stderr is. `inbox` is the queue behind `receive`, for a server that may
        have something to post before this returns.
        """
        self.timeout = timeout
        self._quiet = quiet
        self._inbox = inbox or SimpleQueue()
        self._last_lines: deque[bytes] = deque(maxlen=_LAST_LINES)
        self._shown_bytes = 0
        self._printed_bytes = 0
        """What the program has printed since it was last asked or heard."""
        self._is_closed = False

        executable = _find(command[0], folder, environment.get("PATH", os.defpath))
        stop_reader, self._stop = os.pipe()
        stderr_reader, stderr_writer = os.pipe()
        arguments = [str(stop_reader), str(stderr_writer), executable, *command[1:]]
        try:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if reads_stdout else stderr_writer,
                cwd=folder,
                env={**environment, "PWD": str(folder)},
                pass_fds=(stop_reader, stderr_writer, scratch.keep_alive),
                start_new_session=True,
                bufsize=0,
            )
        except (OSError, ValueError) as error:
            os.close(self._stop)
            os.close(stderr_reader)
            raise ProgramFailed(f"cannot start: {error}. Check its `command` and `env`") from None
        finally:
            os.close(stop_reader)
            os.close(stderr_writer)
        self._stdin = cast(IO[bytes], self._supervisor.stdin)
        os.set_blocking(self._stdin.fileno(), False)
        self._stderr_thread = _in_background(self._read_stderr, stderr_reader, not reads_stdout)
        if reads_stdout:
            _in_background(self._read_stdout, self._supervisor.stdout)

    def send_line(self, line: bytes) -> None:
        """Write one line to the program's stdin."""
        self.mark_progress()
        deadline = time.monotonic() + self.timeout
        unsent = memoryview(line + b"\n")
        writable = select.poll()
        writable.register(self._stdin, select.POLLOUT)
        while unsent:
            try:
                unsent = unsent[os.write(self._stdin.fileno(), unsent) :]
            except BrokenPipeError:
                raise self.ended() from None
            except BlockingIOError:
                if self._printed_bytes > _MOST_UNREAD_BYTES:
                    raise self.failure(_FLOODED, _PRINT_LESS) from None
                if time.monotonic() > deadline:
                    raise self.timed_out("read its input") from None
                writable.poll(100)

    def close_stdin(self) -> None:
        self._stdin.close()

    def post(self, event: object) -> None:
        """Hand an event, such as a request to a server of ours, to the thread in `receive`."""
        self._inbox.put(event)

    def receive(self, seconds: float) -> object | None:
        """Return the next line of stdout as bytes, or the next posted event, or None after a wait.

        This raises `ProgramFailed` if the program floods its output, and `EOFError` once it has
        closed its stdout. `ended` then gives the error for a program that should not have.
        """
        try:
            event = self._inbox.get(timeout=max(0, seconds))
        except Empty:
            return None
        if isinstance(event, _EndOfOutput):
            self._inbox.put(event)
            raise self.failure(_FLOODED, _PRINT_LESS) if event.flooded else EOFError
        return event

    def mark_progress(self) -> None:
        """Note that the work has moved on, so that what was printed before is no flood."""
        self._printed_bytes = 0

    def pass_on(self, line: bytes) -> None:
        """Show a line that is outside the protocol on our stderr, and keep it for an error."""
        if not _SAYS_NOTHING.match(line):
            self._last_lines.append(line[: 4 * _LAST_LINE_CHARACTERS])
        if self._quiet or self._shown_bytes > _MOST_SHOWN_BYTES:
            return
        text = printable(line[:_MOST_SHOWN_BYTES].decode(errors="replace").rstrip())
        self._shown_bytes += len(line) + 20  # Empty lines fill a terminal too.
        if self._shown_bytes > _MOST_SHOWN_BYTES:
            text += "\n[The rest of this program's output is not shown.]"
        with suppress(OSError, ValueError):  # Our stderr may have been closed.
            print(text, file=sys.stderr)

    def exit_status(self, seconds: float = _EXIT_SECONDS) -> int | None:
        """Wait for the program to exit, and return its status, or None if it still runs."""
        with suppress(subprocess.TimeoutExpired):
            return self._supervisor.wait(seconds)
        return None

    def ended(self) -> ProgramFailed:
        """Return the error for a program that has exited, or closed a pipe, before its time."""
        status = self.exit_status()
        if status is None:
            problem = "closed its stdin or stdout"
        elif status - supervisor.SIGNALLED in signal.valid_signals():
            problem = f"was killed by signal {status - supervisor.SIGNALLED}"
        else:
            problem = f"exited with status {status}"
        return self.failure(problem, RUN_BY_HAND if status else "It must keep running")

    def timed_out(self, task: str, hint: str = "") -> ProgramFailed:
        """Return the error for a program that did not do `task` in time."""
        next_step = f"{hint} If it needs longer, raise `timeout` in its file".lstrip()
        return self.failure(f"did not {task} within {self.timeout:g} s", next_step)

    def failure(self, problem: str, next_step: str) -> ProgramFailed:
        """End the program, and return an error with the problem, its last lines and a next step."""
        self.close()
        lines = (" ".join(line.decode(errors="replace").split()) for line in [*self._last_lines])
        last_words = " | ".join(printable(line[:_LAST_LINE_CHARACTERS]) for line in lines)
        quoted = f' Its last words: "{last_words}".' if last_words else ""
        return ProgramFailed(f"{problem}.{quoted} {next_step}")

    def close(self) -> None:
        """End the program and its descendants, and wait until they are gone."""
        if self._is_closed:
            return
        self._is_closed = True
        self._stdin.close()
        with suppress(BrokenPipeError):
            os.write(self._stop, b"\n")
        os.close(self._stop)
        self._supervisor.wait()
        self._stderr_thread.join(_EXIT_SECONDS)

    def _read_stdout(self, pipe: IO[bytes]) -> None:
        with pipe, open(pipe.fileno(), "rb", _PIPE_BYTES, closefd=False) as lines:
            while line := lines.readline(_MOST_UNREAD_BYTES + 1):
                if self._is_flood(line):
                    return
                self._inbox.put(line)
        self._inbox.put(_EndOfOutput(flooded=False))

    def _read_stderr(self, descriptor: int, is_stdout_too: bool) -> None:
        with open(descriptor, "rb", _PIPE_BYTES) as lines:
            while line := lines.readline(_PIPE_BYTES):
                self.pass_on(line)
                if self._is_flood(line):
                    return
        if is_stdout_too:
            self._inbox.put(_EndOfOutput(flooded=False))

    def _is_flood(self, line: bytes) -> bool:
        """Count a printed line, and tell `receive` if the output is now too much."""
        self._printed_bytes += len(line) + _LINE_OVERHEAD_BYTES
        if self._printed_bytes <= _MOST_UNREAD_BYTES:
            return False
        self._inbox.put(_EndOfOutput(flooded=True))
        return True


def _find(name: str, folder: Path, search_path: str) -> str:
    """Return the path of the program to run. One with a slash in its name starts from `folder`."""
    has_folder = "/" in name
    if found := shutil.which(folder / name if has_folder else name, path=search_path):
        return str(Path(found).absolute())
    if (folder / name).is_file():
        raise ProgramFailed(
            f"cannot start: {name} is a file, but not a command. Put its interpreter before it in "
            f"`command`, or make it executable and write ./{name.removeprefix('./')}"
        )
    where = "does not exist" if has_folder else "was not found on PATH"
    raise ProgramFailed(f"cannot start: {name} {where}. Install it, or correct `command`")


def _in_background(work: Any, *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
