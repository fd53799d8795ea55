"""Runs each provider live under one spending cap, and checks it against its previous run.

A night is one invocation of `outlast nightly`. It stores a run folder for each provider.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import inf
from pathlib import Path
from typing import Literal

from outlast.bench.ledger.folder import Run, read_manifest, read_run
from outlast.bench.ledger.records import Manifest
from outlast.bench.ledger.writer import default_folder
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.execution.run import execute
from outlast.bench.runner.planning.plan import Plan, make_plan
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.errors import CheckFailed, CutShort, InputError, OutlastError
from outlast.gate.check import Check, unfinished
from outlast.gate.figures import Tolerances
from outlast.gate.night_check import check_night
from outlast.io.read.folders import is_run
from outlast.io.write.terminal import note, warn
from outlast.llm.endpoints.budget import Budget
from outlast.llm.endpoints.default_cap import DefaultCap, sends_key
from outlast.llm.providers.address import is_loopback
from outlast.llm.providers.profile import Provider

# These are the bundled providers that take a key, except `anthropic-1h`. The cheapest go first, to
# suit a low cap.
HOSTED = (
    "deepseek", "openai", "openai-responses", "openrouter", "groq", "gemini", "zai", "moonshot",
    "anthropic", "claude-openrouter", "xai",
)  # fmt: skip
# These turns have native tool calls, a cache break, and prompts above the largest minimum that a
# provider sets for caching, which is 4,096 tokens.
SCENARIO = "bugfix"
TURNS = 2
MAX_COST = 1.0
NIGHTS_IN_TREND = 14


class StoredNights:
    """The runs that earlier nights stored in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if is_run(folder):
            raise InputError(
                f"--out {folder}: this folder holds a single run. Name a folder that can hold "
                "every night's runs."
            )
        try:
            run_folders = sorted(filter(is_run, folder.iterdir())) if folder.exists() else []
        except OSError as error:
            raise InputError(f"--out {folder}: {error.strerror}. Name another.") from None
        self._manifests: dict[Path, Manifest] = {}
        for path in run_folders:
            try:
                self._manifests[path] = read_manifest(path)
            except InputError as error:
                warn(f"leaving out a stored night: {error}")

    def _comparable(self, tonight: Manifest) -> Iterator[Run]:
        """The earlier nights, newest first, each with just the trials that tonight has too."""
        keys = {start.key for start in tonight.trials}
        by_time = sorted(self._manifests.items(), key=lambda stored: stored[1].created)
        for path, manifest in reversed(by_time):
            if manifest.live and any(start.key in keys for start in manifest.trials):
                try:
                    run = read_run(path)
                except InputError as error:
                    warn(f"leaving out a stored night: {error}")
                    del self._manifests[path]
                    continue
                shared_trials = [trial for trial in run.trials if trial.start.key in keys]
                yield replace(run, trials=shared_trials)

    def recent(self, tonight: Manifest) -> list[Run]:
        """The earlier nights that a trend shows beside tonight, newest first."""
        return list(islice(self._comparable(tonight), NIGHTS_IN_TREND - 1))

    def baseline_for(self, tonight: Manifest) -> Run | None:
        """Return the latest night that shares trials with tonight and finished them, if any."""
        return next(
            (run for run in self._comparable(tonight) if not any(map(unfinished, run.trials))), None
        )


@dataclass(frozen=True)
class ProviderNight:
    """The outcome of one provider's run and check."""

    provider: str
    result: Literal["passed", "failed", "error", "skipped"]
    message: str
    check: Check | None = None


@dataclass(frozen=True)
class Night:
    """The outcome of one night, for all of its providers."""

    providers: list[ProviderNight]
    trend: list[Run]
    """The latest stored nights of the providers that ran, tonight's included."""
    budget: Budget

    @property
    def exit_code(self) -> int:
        results = {outcome.result for outcome in self.providers}
        if "error" in results or self.budget.overrun:
            return CutShort.exit_code
        return CheckFailed.exit_code if "failed" in results or "passed" not in results else 0


def run_night(
    settings: Settings,
    workloads: Sequence[Workload],
    arms: Sequence[ArmSpec],
    folder: Path,
    tolerances: Tolerances,
) -> Night:
    """Run and check each provider, under settings that `with_night_defaults` has completed.

    Bad input is refused before any call. After that, no provider's failure stops the next.
    """
    plans = _plans(settings, workloads, arms)
    nights = StoredNights(folder)
    default_token_cap = (
        DefaultCap(inf, _is_unpriced_local) if settings.token_budget is None else None
    )
    budget = Budget(settings.max_cost, settings.token_budget, default_token_cap)
    providers = [
        _run_provider(name, plan, nights, budget, tolerances) for name, plan in plans.items()
    ]
    trend: list[Run] = []
    for run in (outcome.check.run for outcome in providers if outcome.check):
        trend += [*reversed(nights.recent(run.manifest)), run]
    return Night(providers, trend, budget)


def with_night_defaults(settings: Settings) -> Settings:
    """The settings, with a night's own scenario, providers and cap where none were given."""
    if not settings.is_live:
        raise InputError(
            "`nightly` calls real endpoints, which may cost money. Add --live or --base-url."
        )
    if not settings.scenarios:
        settings = replace(settings, scenarios=(SCENARIO,), turns=settings.turns or TURNS)
    if not settings.providers:
        settings = replace(settings, providers=("generic",) if settings.base_url else HOSTED)
    if settings.max_cost is None and settings.token_budget is None:
        settings = replace(settings, max_cost=MAX_COST)
    for name in ("base_url", "api", "api_key_env", "model", "price"):
        if getattr(settings, name) is not None and len(set(settings.providers)) > 1:
            raise InputError(
                f"--{name.replace('_', '-')} can apply to only one provider. Give a single "
                "--provider, or put the value in each provider's profile."
            )
    return settings


def _plans(
    settings: Settings, workloads: Sequence[Workload], arms: Sequence[ArmSpec]
) -> dict[str, Plan]:
    """Plan a run for each provider, and return the plans by name, in the order to run them."""
    plans: dict[str, Plan] = {}
    for source in dict.fromkeys(settings.providers):
        provider_settings = replace(settings, providers=(source,))
        plan = make_plan(provider_settings, workloads, arms)
        if _is_unpriced_local(plan.trials[0].provider):
            # A stored cap on cost would keep a run without prices from being resumed.
            plan = make_plan(replace(provider_settings, max_cost=None), workloads, arms)
        if (name := plan.trials[0].start.provider) in plans:
            raise InputError(
                f"--provider {source}: another provider is called {name!r} too. Rename one."
            )
        plans[name] = plan
    # A cap that has been reached refuses every call, so providers with their own cap go first.
    local = {name for name, plan in plans.items() if _is_unpriced_local(plan.trials[0].provider)}
    return dict(sorted(plans.items(), key=lambda named: named[0] not in local))


def _is_unpriced_local(provider: Provider) -> bool:
    """Whether the provider is on this machine, with no key and no price.

    Such a provider may be a gateway to a paid model, so it is capped in tokens. Any cost that it
    reports counts too.
    """
    local = provider.base_url is not None and is_loopback(provider.base_url)
    return local and not sends_key(provider) and provider.prices is None


def _run_provider(
    name: str, plan: Plan, nights: StoredNights, budget: Budget, tolerances: Tolerances
) -> ProviderNight:
    """Run one provider's plan, and check the run against that provider's earlier nights."""
    if (variable := plan.trials[0].provider.api_key_env) and not _has_key(variable):
        return ProviderNight(name, "skipped", f"{variable} is not set")
    if budget.refusal:
        return ProviderNight(name, "error", f"not started, as the night was {budget.refusal}")
    out = default_folder(name, nights.folder)
    note(f"Running {name} into {out}")
    budget.allows_unpriced = _is_unpriced_local(plan.trials[0].provider)
    try:
        run = execute(plan, out, budget)
    except OutlastError as error:
        return ProviderNight(name, "error", str(error))
    baseline = nights.baseline_for(plan.manifest)
    check = check_night(run, nights.recent(plan.manifest), baseline, tolerances)
    if cut_short := [trial for trial in run.trials if unfinished(trial)]:
        message = f"{len(cut_short)} of {len(run.trials)} trials were cut short"
        return ProviderNight(name, "error", message, check)
    earlier = baseline.path if baseline else None
    against = f"against {earlier.name}" if earlier else "with no earlier night to compare"
    return ProviderNight(name, "passed" if check.passed else "failed", against, check)


def _has_key(variable: str) -> bool:
    """Whether the environment holds the provider's key, or one for an arm in `VARIABLE_*`."""
    return any(
        value.strip() and (name == variable or name.startswith(f"{variable}_"))
        for name, value in os.environ.items()
    )
