"""Writes the command that records a stored run afresh, with the settings that it was made with."""

import shlex
from dataclasses import asdict
from itertools import count
from pathlib import Path

from outlast.bench.ledger.folder import Run
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.stored_runs.resume_command import arm_from_here, path_from_here

# These settings say where the work ran, or have no flag, so they are not part of the command.
# Nor are the caps, since a pasted command must not spend what someone else's folder allows.
_LEFT_OUT = ("scenarios", "from_python", "jobs", "scheduler", "max_cost", "token_budget")
# Every other setting's flag is its own name, with hyphens.
_FLAGS = {"arms": "--arm", "providers": "--provider", "stream": "--no-stream"}


def record_again_command(run: Run) -> str:
    """The whole `outlast run` command, with paths as the current directory reaches them.

    The command writes to a new folder beside the run's own, so that nothing is overwritten.
    """
    stored = run.manifest.settings
    out = str(_unused_folder(run.path or Path("baseline")))
    if stored.get("from_python"):
        return f"the same call of outlast.run, and out={out!r}"
    sources = stored.get("scenarios") or [info.source for info in run.manifest.scenarios.values()]
    words = ["outlast", "run", *(_scenario_argument(source, run) for source in sources)]
    for name, default in asdict(Settings()).items():
        value = stored.get(name)
        if name in _LEFT_OUT or value is None or value == default:
            continue
        flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
        if isinstance(value, bool):
            words.append(flag)
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            words += [flag, _flag_value(name, str(item), run)]
    return shlex.join([*words, "--out", out])


def _scenario_argument(source: str, run: Run) -> str:
    path = path_from_here(source, run)
    return f"./{path}" if path.startswith("-") else path


def _flag_value(setting: str, value: str, run: Run) -> str:
    if setting in ("arms", "baseline"):
        return arm_from_here(value, run)
    return path_from_here(value, run) if setting in ("providers", "prices") else value


def _unused_folder(beside: Path) -> Path:
    # A path such as `.` has no name of its own to add to.
    folder = beside.resolve() if beside.name in ("", "..") else beside
    candidates = (Path(f"{folder}-{number}") for number in count(2))
    return next(path for path in candidates if not path.exists())
