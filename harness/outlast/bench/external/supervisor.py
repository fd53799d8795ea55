"""Runs one program, and ends all of its descendants when it exits or is no longer wanted.

This is a script, and a process of its own, because a worker that is killed can clean up nothing.
It imports little, since it starts for every conversation. Its arguments are a descriptor on which
any input or the end of input means "stop", the descriptor for the program's stderr, and the
command. It exits as the program did, with 128 added to the number of a signal.
"""

# ruff: noqa: PTH123, PTH208, SIM105

import os
import select
import signal
import sys
import time

CANNOT_START = 127
SIGNALLED = 128
_GRACE_SECONDS = 0.5
_PR_SET_CHILD_SUBREAPER = 36


def supervise(stop_descriptor: int, stderr: int, command: list[str]) -> int:
    """Run the command until it exits or is stopped, and return the status to exit with."""
    if sys.platform == "linux":
        import ctypes

        # A descendant that detaches itself, as a daemon does, then becomes our child.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    signals, signal_writer = os.pipe()
    os.set_blocking(signal_writer, False)
    signal.set_wakeup_fd(signal_writer)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

    try:
        program = _spawn(command, stderr)
    except OSError as error:
        os.write(stderr, os.fsencode(f"{command[0]}: {error.strerror}\n"))
        return CANNOT_START
    # Only the program may hold its pipes, or nobody would notice when it closes them.
    for descriptor in (0, 1, stderr):
        os.close(descriptor)

    status = None
    while status is None:
        readable, _, _ = select.select([stop_descriptor, signals], [], [])
        if stop_descriptor in readable:
            if os.read(stop_descriptor, 1):  # Outlast is still there, and waits for us.
                _ask_to_end(program, signals)
            break
        if set(os.read(signals, 1024)) != {signal.SIGCHLD}:
            break
        status = _exit_status(program)
    _kill_descendants(program)
    return SIGNALLED + signal.SIGKILL if status is None else status


def _spawn(command: list[str], stderr: int) -> int:
    """Start the program in a process group of its own, and return its id."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2:
            try:
                os.set_inheritable(descriptor, False)
            except OSError:
                pass  # This was the descriptor of the listing itself.
    return os.posix_spawn(
        command[0],
        command,
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, stderr, 2)],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )


def _exit_status(program: int) -> int | None:
    """Return the program's status if it has exited."""
    exited, status = os.waitpid(program, os.WNOHANG)
    if not exited:
        return None
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else SIGNALLED - code


def _ask_to_end(program: int, signals: int) -> None:
    """Send SIGTERM and wait a moment, so that a program such as `docker run` can tidy up."""
    _send(-program, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while _exit_status(program) is None and (left := deadline - time.monotonic()) > 0:
        if select.select([signals], [], [], left)[0]:
            os.read(signals, 1024)


def _kill_descendants(program: int) -> None:
    """Kill the program's group, and then each orphan that becomes our child, until none is left."""
    _send(-program, signal.SIGKILL)
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children() if sys.platform == "linux" else [program]:
                    _send(child, signal.SIGKILL)
                time.sleep(0.001)
    except ChildProcessError:
        return


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                fields_after_name = stat.read().rpartition(b")")[2].split()
        except OSError:
            continue
        if fields_after_name[1:2] == [b"%d" % os.getpid()]:
            children.append(int(name))
    return children


def _send(process_or_group: int, number: int) -> None:
    try:
        os.kill(process_or_group, number)
    except (ProcessLookupError, PermissionError):
        return


if __name__ == "__main__":
    os._exit(supervise(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
