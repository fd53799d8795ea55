"""Writes the whole command that resumes or replays a run folder from the current directory."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.records import Manifest
from outlast.bench.plugins.arm_spec import is_installed
from outlast.bench.plugins.arm_text import with_paths
from outlast.llm.providers.load import bundled_profile

StoredRunFlag = Literal["--resume", "--replay"]

WORKING_DIRECTORY = "working_directory"
"""The stored setting that says where the run's relative paths start, as seen from its folder."""

_MONEY_FLAGS = {"price": "--price", "max_cost": "--max-cost", "token_budget": "--max-total-tokens"}


def whole_command(flag: StoredRunFlag, run: Run, given: Mapping[str, Any]) -> str:
    """Return the command, with every flag that the folder needs.

    Caps and prices come only from `given`, since a pasted command must not trust the folder's.
    """
    settings = run.manifest.settings
    if settings.get("from_python"):
        keyword = flag.removeprefix("--")
        return f"the same call of outlast.run, and {keyword}={str(run.path)!r}"
    words = ["outlast", "run", flag, str(run.path)]
    for arm in own_arms(run.manifest):
        words += ["--arm", arm_from_here(arm, run)]
    if flag == "--replay":
        return shlex.join(words)
    if has_live_calls_left(run):
        words += ["--base-url", settings["base_url"]] if settings.get("base_url") else ["--live"]
        for file in profile_files(run.manifest):
            words += ["--provider", path_from_here(file, run)]
        if settings.get("api_key_env"):
            words += ["--api-key-env", settings["api_key_env"]]
        if settings.get("allow_outside_files") or given.get("allow_outside_files"):
            words.append("--allow-outside-files")
    for name, money_flag in _MONEY_FLAGS.items():
        if name in given:
            words += [money_flag, given[name]]
    return shlex.join(map(str, words))


def own_arms(manifest: Manifest) -> list[str]:
    """Return the run's arms that are neither built in nor entry points, and so name code."""
    arms = dict.fromkeys(start.arm for start in manifest.trials)
    return [arm for arm in arms if not is_installed(arm)]


def profile_files(manifest: Manifest) -> list[str]:
    """Return the paths of the run's provider profiles that are not bundled."""
    sources = dict.fromkeys(manifest.settings.get("providers", ()))
    return [source for source in sources if not bundled_profile(source)]


def has_live_calls_left(run: Run) -> bool:
    """Return whether the run is live and has an unfinished trial."""
    settings = run.manifest.settings
    is_live = settings.get("live") or settings.get("base_url") is not None
    return bool(is_live) and not all(trial.is_finished for trial in run.trials)


def started_in(run: Run) -> Path:
    """Return the directory that the run began in, or the current one if that is not known."""
    stored = run.manifest.settings.get(WORKING_DIRECTORY)
    if stored is None or run.path is None:
        return Path()
    directory = (run.path / stored).resolve()
    is_elsewhere = directory.is_dir() and directory != Path.cwd().resolve()
    return directory if is_elsewhere else Path()


def path_from_here(stored: str, run: Run) -> str:
    """Return a path of the run as seen from the current directory. Other names are unchanged."""
    directory = started_in(run)
    if directory == Path() or Path(stored).is_absolute():
        return stored
    return str(directory / stored) if os.access(directory / stored, os.F_OK) else stored


def arm_from_here(arm: str, run: Run) -> str:
    """Return an arm's text with its paths rewritten to work from the current directory."""
    return with_paths(arm, lambda path: path_from_here(path, run))
