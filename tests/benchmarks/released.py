"""The released commit, taken from git history, as a baseline for speed."""

import subprocess
import sys
from pathlib import Path

from measuring import OUTLAST

RELEASE = "7166e62"
ROOT = Path(__file__).absolute().parents[2]


def released_command():
    """Unpack the release in the working directory, and return the command that runs it."""
    folder = Path(RELEASE).absolute()
    folder.mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "harness"], check=True)
    return ("env", f"PYTHONPATH={folder / 'harness'}", *OUTLAST)
