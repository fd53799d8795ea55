"""Turns a run's settings into a list of trials, and checks all input before any call is made."""

import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from outlast.bench.ledger.records import Manifest, ScenarioInfo, TrialStart
from outlast.bench.plugins.arm_spec import ALIASES, DEFAULT_ARMS, LOG_ARMS, ArmSpec, resolve_arm
from outlast.bench.runner.planning.agent_refusals import check_playable
from outlast.bench.runner.planning.logged_models import Models, is_as_logged, window_for
from outlast.bench.runner.planning.providers import (
    ProvidersByScenario,
    assign_providers,
    spot_check_models_of,
    stored_providers,
)
from outlast.bench.runner.planning.server_edits import modelled_edits
from outlast.bench.runner.planning.trial_plan import TrialPlan, trial_salt
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.errors import InputError, suggest
from outlast.io.read import limits
from outlast.io.write.formatting import unique_name
from outlast.llm.endpoints.budget import Budget
from outlast.llm.endpoints.keys import key_for, without_secrets
from outlast.llm.providers.edit_settings import ClearThinking, ClearToolUses, Truncate
from outlast.llm.providers.profile import Provider

_RECORDED_VERSIONS = ("outlast", "openai", "tiktoken", "genai-prices")


@dataclass(frozen=True)
class Plan:
    """The trials of a run, with the manifest that describes them."""

    manifest: Manifest
    trials: list[TrialPlan]
    settings: Settings


def make_plan(
    settings: Settings,
    workloads: Sequence[Workload],
    arms: Sequence[ArmSpec] = (),
    *,
    created: str | None = None,
    stored: Manifest | None = None,
) -> Plan:
    """Return the trials that the settings ask for.

    An arm that the settings or a scenario name must be installed, or be among `arms`. No other
    code is loaded here, since a name may come from someone else's scenario or run folder.

    To plan a stored run again, give its manifest as `stored`. Its providers and models are used.
    """
    if not workloads:
        raise InputError("no scenario given. Try `outlast run review`, or see `outlast list`.")
    created = created or datetime.now(UTC).isoformat(timespec="seconds")
    workloads_by_name: dict[str, Workload] = {}
    for workload in workloads:
        workloads_by_name[unique_name(workload.name, workloads_by_name)] = workload
    if stored:
        providers, by_scenario = stored_providers(stored, workloads_by_name, settings)
    else:
        providers, by_scenario = assign_providers(settings, workloads_by_name, created)
    trials = list(_plan_trials(settings, workloads_by_name, providers, by_scenario, arms))
    spot_check_models: dict[str, Provider] = {}
    if settings.spot_check:
        spot_check_models = (
            stored.spot_check_models if stored else spot_check_models_of(settings, created)
        )
    names = {trial.arm.name for trial in trials}
    if (baseline := settings.baseline) and _canonical(baseline) not in map(_canonical, names):
        raise InputError(
            f"--baseline {baseline}: no such arm in this run. {suggest(baseline, names)}"
        )
    manifest = Manifest(
        created=created,
        versions={"python": platform.python_version(), **_versions()},
        live=settings.plays_live,
        settings=asdict(settings),
        scenarios={
            name: _scenario_info(workloads_by_name[name], settings, by_scenario[name])
            for name in workloads_by_name
        },
        providers={name: without_secrets(provider) for name, provider in providers.items()},
        spot_check_models={
            name: without_secrets(model) for name, model in spot_check_models.items()
        },
        trials=[trial.start for trial in trials],
    )
    if settings.spot_check:
        _refuse_server_summaries(trials)
        model_for = manifest.with_endpoints(spot_check_models).spot_check_model_for
        trials = [replace(t, spot_check_model=model_for(t.start.provider)) for t in trials]
    return Plan(manifest, trials, settings)


def check_may_spend(plan: Plan, budget: Budget) -> None:
    """Raise `InputError` if a trial lacks prices, a key or permission to send its files."""
    for trial in (trial.on_spot_check_model() or trial for trial in plan.trials):
        for provider in (trial.provider, *trial.models.values()):
            budget.require_prices(provider.model or trial.start.provider, provider.prices)
        if trial.live:
            key_for(trial.provider, trial.start.arm)
        if trial.live and trial.workload.outside and not plan.settings.allow_outside_files:
            file = trial.workload.outside[0]
            if file in trial.workload.hidden:
                why = "is hidden, and may hold secrets"
            else:
                why = "is outside the scenario's folder and the working directory"
            raise InputError(f"{file} {why}. To send it to an endpoint, add --allow-outside-files.")


def _refuse_server_summaries(trials: Iterable[TrialPlan]) -> None:
    """Raise `InputError` if a spot check would have to judge filler for a server's summary."""
    for trial in trials:
        edits = modelled_edits(trial.provider, live=False)
        if not all(isinstance(edit, ClearToolUses | ClearThinking | Truncate) for edit in edits):
            raise InputError(
                f"--spot-check: with {trial.arm.name} on {trial.start.provider}, the server writes "
                "the summaries, which a simulated run cannot get. Check `summarise` in its place, "
                "or run it live with --probe."
            )


def _plan_trials(
    settings: Settings,
    workloads: dict[str, Workload],
    providers: dict[str, Provider],
    by_scenario: ProvidersByScenario,
    given_arms: Sequence[ArmSpec],
) -> Iterator[TrialPlan]:
    """Yield a trial for each scenario, provider, repeat and arm, in the order of play."""
    known = {arm.name: arm for arm in given_arms}

    def resolve(name: str, place: str) -> ArmSpec:
        if name not in known:
            known[name] = resolve_arm(name, place, installed_only=True)
        return known[name]

    count = 0
    for scenario, workload in workloads.items():
        is_replay = workload.scenario.imported_from and not settings.plays_live
        defaults = DEFAULT_ARMS + LOG_ARMS if is_replay else DEFAULT_ARMS
        names = dict.fromkeys(settings.arms or workload.scenario.arms or defaults)
        place = "--arm" if settings.arms else f"{workload.arms_place}:"
        arms = [resolve(name, place) for name in names]
        count += len(arms) * len(by_scenario[scenario]) * settings.repeats
        if count > limits.TRIALS:
            raise InputError(f"over the limit of {limits.TRIALS:,} trials. Lower --repeats.")
        for name, models in by_scenario[scenario].items():
            provider = next(iter(models.values()), providers[name])
            for arm in arms:
                check_playable(arm, workload, provider, settings)
            limit = settings.context_limit or _context_limit(
                workload, [*models.values()] or [provider]
            )
            played = replace(
                workload, ignored=workload.ignored | _ignored_step_keys(settings, models)
            )
            for repeat in range(1, settings.repeats + 1):
                # The order rotates, so that no arm always meets the endpoint first.
                offset = (repeat - 1) % len(arms)
                for arm in arms[offset:] + arms[:offset]:
                    start = TrialStart(
                        scenario=scenario,
                        arm=arm.name,
                        provider=name,
                        repeat=repeat,
                        salt=trial_salt(settings, (scenario, arm.name, name, repeat)),
                        context_limit=limit,
                        arm_digest=arm.digest,
                    )
                    trial = TrialPlan(
                        start, played, arm, provider, settings, live=True, models=models
                    ).with_server_edits(providers[name])
                    yield trial if settings.plays_live else trial.simulated()


def _context_limit(workload: Workload, providers: Sequence[Provider]) -> int:
    """Return the lower of the scenario's limit and the widest window, or else a default window."""
    widest = max(provider.context_limit or 0 for provider in providers)
    known_limits = filter(None, (workload.scenario.context_limit, widest))
    needed = workload.longest_recorded if workload.scenario.models else 0
    return min(known_limits, default=window_for(needed))


def _ignored_step_keys(settings: Settings, models: Models) -> frozenset[str]:
    """Return the keys of a script's steps that do not apply to this run.

    A live endpoint has a cache and a tokenizer of its own, so what a log says of those is ignored.
    No other user warms that cache.
    """
    keys = set()
    if settings.plays_live:
        keys |= {"scale", "found_cached", "shared_prompt"}
    if settings.plays_live or settings.ideal_cache:
        keys.add("cache_miss")
    providers = list(models.values())
    if all(provider == providers[0] for provider in providers):
        keys.add("model")
    return frozenset(keys)


def _scenario_info(
    workload: Workload, settings: Settings, by_provider: dict[str, Models]
) -> ScenarioInfo:
    scenario = workload.scenario
    return ScenarioInfo(
        source=workload.source,
        digest=workload.digest,
        description=scenario.description.encode(errors="replace").decode(),
        tool_style=scenario.tool_style,
        turns=settings.turns_of(workload.turns),
        population=workload.population,
        imported=scenario.imported_from is not None,
        includes_hidden_files=bool(workload.hidden),
        models={provider: models for provider, models in by_provider.items() if models},
        as_logged=[
            provider for provider, models in by_provider.items() if is_as_logged(workload, models)
        ],
    )


def _canonical(arm: str) -> str:
    return ALIASES.get(arm, arm)


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in _RECORDED_VERSIONS}
