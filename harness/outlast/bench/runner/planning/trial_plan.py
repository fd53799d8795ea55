"""Defines `TrialPlan`, which holds all that is decided about a trial before it is played."""

import random
from dataclasses import dataclass, field, replace

from outlast.bench.ledger.records import TrialStart
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.planning.logged_models import Models
from outlast.bench.runner.planning.server_edits import with_edits_of, with_server_edits
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.prompt.salt import new_salt
from outlast.llm.providers.profile import DEFAULT_LIMIT, Provider

_EDITING_FIELDS = ("context_management", "compaction", "truncation")


@dataclass(frozen=True)
class TrialPlan:
    """All that a trial needs. It pickles, so any worker can play it."""

    start: TrialStart
    workload: Workload
    arm: ArmSpec
    provider: Provider
    settings: Settings
    live: bool
    models: Models = field(default_factory=dict)
    """The models that a log recorded, if they answer in place of `provider`."""
    spot_check_model: Provider | None = None
    """The real model that a spot check asks, while the trial itself is simulated."""
    is_forecast: bool = False
    """Whether even that model is simulated, to forecast what its calls will cost."""

    @property
    def has_real_model(self) -> bool:
        """Whether any of the trial's calls go to a real model, which then writes its summaries."""
        return self.live or (self.spot_check_model is not None and not self.is_forecast)

    @property
    def endpoint(self) -> Provider:
        """The provider whose calls count against the run's caps."""
        return self.spot_check_model or self.provider

    @property
    def limit(self) -> int:
        """The trial's context limit, in tokens."""
        return self.start.context_limit

    @property
    def turns(self) -> int:
        return self.settings.turns_of(self.workload.turns)

    @property
    def script_seed(self) -> str:
        """The script's seed. All arms and providers share it, so that repeats pair up."""
        return f"{self.settings.seed}/{self.start.repeat}"

    @property
    def replies_are_own(self) -> bool:
        """Whether history holds what the model wrote, so that a cache of its output can hit."""
        from_log = self.workload.scenario.imported_from is not None and not self.settings.plays_live
        return from_log or self.settings.replies == "live"

    def provider_at(self, step: ScriptStep) -> Provider:
        """Return the provider that answers this step."""
        return self.models.get(step.model, self.provider)

    def limit_at(self, step: ScriptStep) -> int:
        """Return the context limit at this step, which a log's model may lower."""
        if self.settings.context_limit or step.model not in self.models:
            return self.limit
        return min(self.limit, self.models[step.model].context_limit or self.limit)

    def with_server_edits(self, chosen: Provider) -> "TrialPlan":
        """Return this trial with profiles that ask the server for any edits of the arm.

        `chosen` is the run's provider. If the user named it, a log's models get its edits too.
        """
        live = self.settings.plays_live
        is_logs_own = bool(self.models) and not self.settings.providers

        def edited(provider: Provider) -> Provider:
            if self.models and self.settings.providers:
                provider = with_edits_of(chosen, provider, self.arm)
            return with_server_edits(
                provider, self.arm, self.limit, live=live, is_logs_own=is_logs_own
            )

        models = {key: edited(model) for key, model in self.models.items()}
        return replace(self, provider=edited(self.provider), models=models)

    def simulated(self) -> "TrialPlan":
        """Return this trial as a simulation, using the scenario's token counting if it has any."""
        fitted_tokens = self.workload.scenario.tokens
        update = {"tokens": fitted_tokens} if fitted_tokens else {}
        return replace(
            self,
            provider=self.provider.model_copy(update=update),
            models={key: model.model_copy(update=update) for key, model in self.models.items()},
            settings=replace(self.settings, probe=False),
            live=False,
            is_forecast=self.spot_check_model is not None,
        )

    def on_spot_check_model(self) -> "TrialPlan | None":
        """Return the plan for a spot check's calls, which have the real model's whole window."""
        model = self.spot_check_model
        if model is None:
            return None
        # The arm's prompts arrive with the server's edits made, and a control must have none.
        body = {name: value for name, value in model.body.items() if name not in _EDITING_FIELDS}
        model = model.model_copy(update={"body": body})
        window = model.context_limit or max(DEFAULT_LIMIT, self.limit)
        # All arms get one salt, and so one cache key, since these calls are in no ratio.
        salt = trial_salt(self.settings, "spot check")
        start = self.start.model_copy(update={"context_limit": window, "salt": salt})
        return replace(self, start=start, provider=model, models={}, live=not self.is_forecast)


def trial_salt(settings: Settings, trial: object) -> str:
    """Return the salt that keeps a trial's cache apart: random if live, and otherwise seeded."""
    if settings.plays_live:
        return new_salt(random.SystemRandom())
    return new_salt(random.Random(ascii((settings.seed, trial))))
