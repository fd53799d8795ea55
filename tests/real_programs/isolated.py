"""Runs a command in a network namespace that has nothing but loopback.

    python tests/real_programs/isolated.py COMMAND...

The command gets an empty environment and a scratch HOME. Its PATH holds the programs installed in
.agents/, and a few system tools, so it cannot find an agent or a proxy of the user's own.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

AGENTS = Path(__file__).resolve().parents[2] / ".agents"
SYSTEM_TOOLS = (
    "sh bash env cat ls rm mkdir cp mv chmod touch sleep printf echo head tail wc sort tr cut sed "
    "grep find dirname basename readlink uname id which true false ps git"
)
_INSIDE = "--inside"
_SET_INTERFACE_FLAGS = 0x8914
_UP_AND_RUNNING = 0x41


def is_isolated():
    """Whether this process was started by this script, and so can reach only loopback."""
    interfaces = [name for _, name in socket.if_nameindex()]
    return "OUTLAST_ISOLATED" in os.environ and interfaces == ["lo"]


def command_for(*command):
    """Return the command line that runs `command` in isolation."""
    return [sys.executable, __file__, *map(str, command)]


def run_inside(command):
    with socket.socket() as any_socket:
        fcntl.ioctl(
            any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING)
        )
    if not is_isolated():
        sys.exit("The new network namespace has more than loopback, so nothing was run.")
    os.execvp(command[0], command)


def run_isolated(command):
    unshare = shutil.which("unshare") or sys.exit("This needs Linux, and its `unshare` command.")
    with tempfile.TemporaryDirectory(prefix="outlast-isolated-") as scratch:
        home, tools = Path(scratch, "home"), Path(scratch, "bin")
        home.mkdir()
        tools.mkdir()
        for name in SYSTEM_TOOLS.split():
            if found := shutil.which(name, path=os.defpath):
                (tools / name).symlink_to(found)
        if node := shutil.which("node"):  # One that is installed in .agents/ comes first.
            (tools / "node").symlink_to(node)
        # Each install under .agents/ keeps its commands in one of these two places.
        installed = [*sorted(AGENTS.glob("*/bin")), *sorted(AGENTS.glob("*/node_modules/.bin"))]
        environment = {
            "PATH": os.pathsep.join(map(str, [*installed, tools])),
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "OUTLAST_ISOLATED": "1",
        }
        inside = [unshare, "--map-root-user", "--net", *command_for(_INSIDE, *command)]
        return subprocess.run(inside, env=environment, check=False).returncode


if __name__ == "__main__":
    if sys.argv[1:2] == [_INSIDE]:
        run_inside(sys.argv[2:])
    sys.exit(run_isolated(sys.argv[1:]))
