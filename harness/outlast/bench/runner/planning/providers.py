"""Loads the providers of a run, and chooses the ones that each scenario plays on."""

from collections.abc import Iterable

from outlast.bench.ledger.records import Manifest
from outlast.bench.runner.planning.logged_models import (
    Models,
    group_names,
    group_profile,
    models_on,
)
from outlast.bench.runner.planning.set_prices import with_set_prices
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.io.write.formatting import unique_name
from outlast.llm.prompt.counting import counter_for
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.profile import Provider

ProvidersByScenario = dict[str, dict[str, Models]]
"""For each scenario, the providers that it plays on, and its own models there if any."""


def assign_providers(
    settings: Settings, workloads: dict[str, Workload], created: str
) -> tuple[dict[str, Provider], ProvidersByScenario]:
    """Return the run's providers by name, and the ones that each scenario plays on.

    Unless the user names providers, a log plays on the models that it recorded.
    """
    providers = _load_providers(settings, created, live=settings.plays_live)
    by_scenario = {
        scenario: {
            name: _repriced(models_on(workload, provider, settings), settings)
            for name, provider in providers.items()
        }
        for scenario, workload in workloads.items()
    }
    providers = _repriced(providers, settings)
    if settings.providers:
        return providers, by_scenario

    # The logs move from the default provider into groups, which are named after their models.
    [default] = providers
    logs = {
        scenario: by_provider[default]
        for scenario, by_provider in by_scenario.items()
        if by_provider[default]
    }
    groups: dict[str, list[Provider]] = {}
    for scenario, group in group_names(logs).items():
        by_scenario[scenario] = {group: logs[scenario]}
        groups.setdefault(group, []).extend(logs[scenario].values())
    scripted = providers if len(logs) < len(workloads) else {}
    logged = {name: group_profile(name, models) for name, models in groups.items()}
    return scripted | logged, by_scenario


def stored_providers(
    stored: Manifest, workloads: Iterable[str], settings: Settings
) -> tuple[dict[str, Provider], ProvidersByScenario]:
    """Return a stored run's providers by name, and the ones that each scenario played on."""
    by_scenario: ProvidersByScenario = {name: {} for name in workloads}
    for start in stored.trials:
        # Only a simulation keeps a log's models. A live call goes to the provider's address.
        logged = {} if settings.plays_live else stored.scenarios[start.scenario].models
        models = logged.get(start.provider, {})
        by_scenario.get(start.scenario, {})[start.provider] = models
    all_providers: dict[str, Models] = {name: {} for name in stored.providers}
    return stored.providers, {
        name: by_provider or all_providers for name, by_provider in by_scenario.items()
    }


def spot_check_models_of(settings: Settings, created: str) -> dict[str, Provider]:
    """Return the models that a spot check asks, by the name of the provider that is simulated."""
    return _repriced(_load_providers(settings, created, live=True), settings)


def _repriced(profiles: dict[str, Provider], settings: Settings) -> dict[str, Provider]:
    return {name: with_set_prices(profile, settings) for name, profile in profiles.items()}


def _load_providers(settings: Settings, created: str, *, live: bool) -> dict[str, Provider]:
    providers: dict[str, Provider] = {}
    for name in dict.fromkeys(settings.providers) or [None]:
        provider = load_provider(
            name,
            base_url=settings.base_url if live else None,
            model=settings.model,
            api=settings.api,
            api_key_env=settings.api_key_env,
            price=settings.price,
            live=live,
            priced_at=created,
        )
        counter_for(provider.tokens)  # A tokenizer that cannot load must fail before any call.
        providers[unique_name(provider.name, providers)] = provider
    return providers
