"""Matches a resumed run's stored profiles to the user's files and flags, or refuses to go on."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from outlast.bench.ledger.folder import Run
from outlast.bench.runner.planning.set_prices import with_set_prices
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.stored_runs.confirmation import destination
from outlast.bench.runner.stored_runs.resume_command import path_from_here, profile_files
from outlast.errors import InputError
from outlast.llm.endpoints.keys import without_secrets
from outlast.llm.providers.load import GENERIC, as_written, bundled_profile, load_provider
from outlast.llm.providers.profile import Provider


def changed_error(run: Run, what: str) -> InputError:
    return InputError(
        f"--resume {run.path}: {what} has changed since the run began. "
        "Undo the change, or start a new run."
    )


def unchanged_providers(run: Run, settings: Settings) -> dict[str, Provider]:
    """Return a simulated run's stored profiles, provided that no user's file has been edited."""
    providers = dict(run.manifest.providers)
    unmatched = dict(providers)
    for file in profile_files(run.manifest):
        source = file if os.access(file, os.F_OK) else path_from_here(file, run)
        name, profile = _stored_profile(source, unmatched, run, settings)
        del unmatched[name]
        providers[name] = profile
    return providers


def confirmed_providers(
    run: Run, settings: Settings, given: Mapping[str, Any]
) -> dict[str, Provider]:
    """Return a live run's stored profiles, provided that the user's own flags lead to each one."""
    as_given = replace(
        settings, live=True, base_url=given.get("base_url"), api_key_env=given.get("api_key_env")
    )
    bundled = [source for source in settings.providers or [GENERIC] if bundled_profile(source)]
    unmatched = dict(run.manifest.endpoints)
    confirmed = {}
    for source in dict.fromkeys([*given.get("providers", ()), *bundled]):
        name, confirmed_profile = _stored_profile(source, unmatched, run, as_given)
        del unmatched[name]
        confirmed[name] = confirmed_profile
    if unmatched:
        raise changed_error(run, "the list of providers")
    return {name: confirmed[name] for name in run.manifest.endpoints}


def _stored_profile(
    source: str, stored: dict[str, Provider], run: Run, settings: Settings
) -> tuple[str, Provider]:
    """Return the name and the stored profile that `source` stands for, with its secrets added.

    A user's file must be as it was. A bundled profile may have changed in all but its destination.
    """
    current = load_provider(
        source,
        base_url=settings.base_url,
        model=settings.model,
        api=_stored_api(source, stored) or settings.api,
        api_key_env=settings.api_key_env,
        price=settings.price,
        live=settings.is_live,
        priced_at=run.manifest.created,
    )
    current = with_set_prices(current, settings)
    same_name = {name: other for name, other in stored.items() if other.name == current.name}
    same_destination = {
        name: other
        for name, other in same_name.items()
        if destination(other) == destination(current)
    }
    if settings.is_live and same_name and not same_destination:
        stored_destination = destination(next(iter(same_name.values())))
        raise InputError(
            f"--resume {run.path}: the run sent its calls to {stored_destination}, "
            f"but this command leads to {destination(current)}. "
            "Give the same --base-url and --api-key-env, or start a new run."
        )
    other_model = settings.model is not None
    written = as_written(without_secrets(current), other_model)
    for name, profile in same_destination.items():
        if bundled_profile(source):
            return name, profile.model_copy(update={"headers": current.headers})
        if as_written(profile, other_model) == written:
            return name, profile.model_copy(
                update={"headers": current.headers, "body": current.body}
            )
    raise changed_error(run, f"the provider {current.name}")


def _stored_api(source: str, stored: dict[str, Provider]) -> str | None:
    """Return the API that the run spoke with a bundled profile, or None for a user's file.

    The API decides how the address is written, and a bundled profile's default API may change.
    """
    if (path := bundled_profile(source)) is None:
        return None
    return next((profile.api for profile in stored.values() if profile.name == path.stem), None)
