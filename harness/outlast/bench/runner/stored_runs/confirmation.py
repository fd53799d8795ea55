"""Checks that the user confirms what a run folder may not decide alone.

A folder may come from someone else. So the code that it runs, the address and key that it uses,
and the outside files that it sends must all be named again on the command line.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from outlast.bench.ledger.folder import Run
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.plugins.arm_text import with_paths
from outlast.bench.runner.stored_runs.resume_command import (
    StoredRunFlag,
    arm_from_here,
    has_live_calls_left,
    own_arms,
    profile_files,
    started_in,
    whole_command,
)
from outlast.errors import InputError
from outlast.io.write.formatting import listed
from outlast.llm.providers.load import bundled_profile
from outlast.llm.providers.profile import Provider


def refusal(flag: StoredRunFlag, run: Run, given: Mapping[str, Any], reason: str) -> InputError:
    """Return an error that gives the reason, and the whole command that would be accepted."""
    command = whole_command(flag, run, given)
    return InputError(f"{flag} {run.path}: {reason} If you trust it, go on with:\n  {command}")


def require_confirmation(flag: StoredRunFlag, run: Run, given: Mapping[str, Any]) -> None:
    """Refuse, before anything is loaded, unless the flags name the run's code and its endpoint."""
    named = _arms_named_again(flag, run, given)
    unconfirmed = [f"runs the code of {arm}" for arm in own_arms(run.manifest) if arm not in named]
    if flag == "--resume" and has_live_calls_left(run) and not _names_endpoint(run, given):
        destinations = dict.fromkeys(map(destination, run.manifest.endpoints.values()))
        unconfirmed += [f"sends calls to {target}" for target in destinations]
    if unconfirmed:
        reason = f"it {listed(unconfirmed)}, which a folder may not do by itself."
        raise refusal(flag, run, given, reason)


def confirmed_arms(
    flag: StoredRunFlag, run: Run, given: Mapping[str, Any], load_arm: Callable[[str], ArmSpec]
) -> list[ArmSpec]:
    """Load the run's own arms from where the user says they are, under their stored names."""
    arms = []
    for stored, typed in _arms_named_again(flag, run, given).items():
        try:
            arms.append(replace(load_arm(typed), name=stored))
        except InputError as error:
            if (directory := started_in(run)) == Path():
                raise
            reason = f"{error} The run began in {directory}, and its arms' imports start there."
            raise refusal(flag, run, given, reason) from None
    return arms


def destination(provider: Provider) -> str:
    """Describe where a provider's calls go, and with which key."""
    key = f"the key in {provider.api_key_env}" if provider.api_key_env else "no key"
    return f"{provider.base_url} with {key}"


def _names_endpoint(run: Run, given: Mapping[str, Any]) -> bool:
    """Return whether `given` has each flag that names the run's endpoint.

    The flags' values are checked later, when the profiles are loaded.
    """
    stored = run.manifest.settings
    files = [source for source in given.get("providers", ()) if not bundled_profile(source)]
    if len(files) < len(profile_files(run.manifest)):
        return False
    if any(stored.get(name) and name not in given for name in ("base_url", "api_key_env")):
        return False
    has_bundled = len(files) < len(run.manifest.endpoints)
    return not has_bundled or "live" in given or "base_url" in given


def _arms_named_again(flag: StoredRunFlag, run: Run, given: Mapping[str, Any]) -> dict[str, str]:
    """Map the stored name of each user's arm that --arm names again to the text typed."""
    unmatched = own_arms(run.manifest)
    named = {}
    played = {start.arm for start in run.manifest.trials}
    for typed in dict.fromkeys(given.get("arms", ())):
        if typed in played and typed not in unmatched:
            continue
        # A file may lie elsewhere on this machine, so the last resort is its name alone.
        matches = [arm for arm in unmatched if typed in (arm, arm_from_here(arm, run))]
        matches = matches or [arm for arm in unmatched if _file_names(arm) == _file_names(typed)]
        if not matches:
            reason = f"--arm {typed} is not one of this run's arms: {listed(sorted(played))}."
            raise refusal(flag, run, given, reason)
        unmatched.remove(matches[0])
        named[matches[0]] = typed
    return named


def _file_names(arm: str) -> str:
    """Return an arm's text with each path reduced to its file name."""
    return with_paths(arm, lambda path: PurePath(path.replace("\\", "/")).name)
