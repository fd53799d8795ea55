"""Sends a trial's calls to its models, simulated or live, within the window and the budget.

Either way a call takes three steps. The simulator forecasts what the call finds cached, the call
is sent, and its prompt is written to the simulator's cache for the next forecast.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from outlast.bench.audit.recall import is_cut_short, is_recalled
from outlast.bench.ledger.records import Purpose
from outlast.bench.runner.call_spec import CALL_SECONDS, CallOutcome, CallSpec, ModelRoute
from outlast.bench.runner.endpoints.reasoning_allowance import ReasoningAllowance
from outlast.bench.runner.planning.server_edits import modelled_edits, notes_on_edits
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.anomalies import AnomalyDetector
from outlast.llm.endpoints.base import Answer, Call, SimulatedEndpoint, WindowedEndpoint
from outlast.llm.endpoints.metered import MeteredEndpoint
from outlast.llm.endpoints.trial_budget import TrialBudget
from outlast.llm.prompt.counting import counter_for
from outlast.llm.protocols.request import least_output
from outlast.llm.providers.call_prices import Billing
from outlast.llm.providers.dialect import Dialect
from outlast.llm.providers.families import sibling_model
from outlast.llm.providers.profile import Provider, offers_lifetimes
from outlast.llm.simulator.cache import Simulator
from outlast.llm.simulator.edits.editor import ContextEditor
from outlast.llm.simulator.edits.passes import forecast_passes

if TYPE_CHECKING:
    from outlast.llm.endpoints.live import LiveEndpoint


class RecordedAnswer(NamedTuple):
    """What an earlier run got for a call, which is therefore not sent again."""

    answer: Answer
    time: float
    priced: Provider | None = None
    """The provider with the prices that the call had, if the ledger has them."""


class TrialEndpoint(ABC):
    """Keeps a route to each model that a trial uses, and sends calls along those routes."""

    def __init__(self, plan: TrialPlan, budget: TrialBudget) -> None:
        self._plan = plan
        self._budget = budget
        self._routes: dict[tuple[str, float | None], ModelRoute] = {}
        self._other_routes: dict[tuple[str, str | None], ModelRoute | None] = {}
        """By an arm's name for a model, and the model that it left. None if it is not listed."""
        self._lock = threading.Lock()

    @abstractmethod
    def send(self, spec: CallSpec, recorded: RecordedAnswer | None = None) -> CallOutcome:
        """Forecast the call, send it unless it is `recorded`, and update the simulated cache."""

    @abstractmethod
    def expected_prompt(self, local_tokens: int) -> int:
        """Return how many tokens the endpoint is likely to count where we count `local_tokens`."""

    def route(self, step: ScriptStep, lifetime: float | None) -> ModelRoute:
        """Return the route to the step's model, with this cache lifetime if it is on offer."""
        requested = (step.model, lifetime)
        if route := self._routes.get(requested):
            return route
        provider = self._plan.provider_at(step)
        if not (lifetime and offers_lifetimes(provider)):
            lifetime = provider.cache.ttl
        granted = (step.model, lifetime)
        with self._lock:
            if granted not in self._routes:
                limit = self._plan.limit_at(step)
                self._routes[granted] = self._open_route(Billing(provider, lifetime), limit)
            return self._routes.setdefault(requested, self._routes[granted])

    def route_to(self, model: str, own: ModelRoute) -> ModelRoute:
        """Return the route to a model that an arm names, or `own` if the provider lists no such."""
        if model == own.provider.model:
            return own
        key = (model, own.provider.model)
        with self._lock:
            if key not in self._other_routes:
                sibling = sibling_model(own.provider, model)
                limit = (sibling and sibling.context_limit) or self._plan.limit
                route = self._open_route(Billing(sibling), limit) if sibling else None
                self._other_routes[key] = route
            return self._other_routes[key] or own

    def warnings(self) -> list[str]:
        plan, others = self._plan, self._other_routes
        routes = dict.fromkeys([*self._routes.values(), *filter(None, others.values())])
        unlisted = dict.fromkeys(model for (model, _), route in others.items() if route is None)
        inline = plan.workload.scenario.tool_style == "inline"
        return [
            *(
                f"It asks for the model {model!r}, which {plan.provider.name} does not list, so "
                "the trial's model answers, at its own prices."
                for model in unlisted
            ),
            *notes_on_edits(plan.provider, plan.limit, live=plan.live, inline=inline),
            *(warning for route in routes for warning in route.metered.warnings()),
        ]

    def _simulator_for(self, provider: Provider, limit: int) -> Simulator:
        """Return the model's cache. A log's model keeps one cache when only its prices change."""
        prices = {"prices": provider.prices, "price_source": provider.price_source}
        for route in [*self._routes.values()]:
            is_repriced = route.provider.prices != provider.prices
            if is_repriced and route.provider.model_copy(update=prices) == provider:
                return route.simulator
        return Simulator(provider, limit, (self._plan.script_seed, self._plan.start.arm))

    def _open_route(self, billing: Billing, limit: int) -> ModelRoute:
        plan, provider = self._plan, billing.provider
        metered = self._metered(billing)
        return ModelRoute(
            provider=provider,
            dialect=Dialect(provider, plan.start.salt),
            simulator=self._simulator_for(provider, limit),
            metered=metered,
            endpoint=WindowedEndpoint(metered, limit, self._size_for_window()),
            editor=ContextEditor(provider.assumptions, counter_for(provider.tokens), limit),
            edits=modelled_edits(provider, live=plan.live),
        )

    @abstractmethod
    def _metered(self, billing: Billing) -> MeteredEndpoint:
        """Return a model's endpoint behind the trial's budget."""

    def _size_for_window(self) -> Callable[[int], int]:
        """Return a function from our count of a prompt to the size that must fit the window.

        It is never a method of `self`, since that cycle would keep each trial's cache in memory.
        """
        return lambda local_tokens: local_tokens


class SimulatedTrialEndpoint(TrialEndpoint):
    """Answers every call from its forecast. A simulated trial has one thread, so it never locks."""

    def send(self, spec: CallSpec, recorded: RecordedAnswer | None = None) -> CallOutcome:
        route = spec.route
        now = recorded.time if recorded else spec.clock
        call = _forecast_call(spec, recorded, now)
        answer = route.endpoint.send(call)
        if answer.sent:
            reply = answer.reply if self._plan.replies_are_own else None
            # The prompt is cached once the answer begins, which is half way through the call.
            route.simulator.write(call.forecast, reply, now + CALL_SECONDS / 2)
        return CallOutcome(call, answer, now)

    def expected_prompt(self, local_tokens: int) -> int:
        return local_tokens

    def _metered(self, billing: Billing) -> MeteredEndpoint:
        return MeteredEndpoint(SimulatedEndpoint(), self._budget, billing, _local_count, exact=True)


class LiveTrialEndpoint(TrialEndpoint):
    """Sends calls to a real endpoint, from any thread, and learns how it counts and thinks."""

    def __init__(
        self,
        plan: TrialPlan,
        budget: TrialBudget,
        live: "LiveEndpoint",
        is_stopping: Callable[[], bool],
    ) -> None:
        super().__init__(plan, budget)
        self._detector = AnomalyDetector(plan.provider, live)
        self._reasoning = ReasoningAllowance()
        self._counter = counter_for(plan.provider.tokens)
        self._is_stopping = is_stopping

    def send(self, spec: CallSpec, recorded: RecordedAnswer | None = None) -> CallOutcome:
        route = spec.route
        now = recorded.time if recorded else time.time()
        with self._lock:
            call = _forecast_call(spec, recorded, now)
        call = call._replace(
            priced=recorded.priced if recorded else None,
            stopping=self._is_stopping,
            time=now,
            caller=spec.made_by,
        )
        if room := self._extra_output(call, spec.purpose):
            call = call._replace(room=room)
        answer = route.endpoint.send(call)
        self._reasoning.observe(spec.purpose, answer, self._was_cut_short(spec, answer))
        if answer.sent:
            seconds_to_answer = (answer.ttft_ms or answer.latency_ms or 0) / 1000
            with self._lock:
                forecast = call.forecast
                if answer.compaction and not answer.paused:
                    # The cache now holds the real summary, and not the one that was predicted.
                    seen = route.editor.after_compaction(spec.request, answer.compaction)
                    forecast = route.simulator.read(seen, now)
                route.simulator.write(forecast, answer.reply, now + seconds_to_answer)
        return CallOutcome(call, answer, now)

    def expected_prompt(self, local_tokens: int) -> int:
        return self._detector.expected_prompt(local_tokens)

    def warnings(self) -> list[str]:
        # How the endpoint caches has no bearing on a spot check.
        detector = self._detector
        seen = detector.prompt_warnings() if self._plan.settings.spot_check else detector.warnings()
        return [*seen, *super().warnings(), *self._reasoning.warnings()]

    def _metered(self, billing: Billing) -> MeteredEndpoint:
        detector = self._detector
        return MeteredEndpoint(detector, self._budget, billing, detector.most_prompt, exact=False)

    def _size_for_window(self) -> Callable[[int], int]:
        provider = self._plan.provider
        if provider.edits_context and not modelled_edits(provider, live=False):
            return lambda local_tokens: 0  # With an edit that is unknown here, anything may fit.
        return self._detector.expected_prompt

    def _extra_output(self, call: Call, purpose: Purpose) -> int:
        """Return how many tokens the model may write beyond the request's output limit.

        Thinking gets up to half of what the window has to spare. The API's minimum is always met.
        """
        output_limit = call.request.output_limit or 0
        spare = self._plan.limit - self._detector.most_prompt(call) - output_limit
        for_thinking = min(self._reasoning.tokens_for(purpose), spare // 2)
        for_api_minimum = least_output(self._plan.provider.api, call.request) - output_limit
        return max(0, for_api_minimum, for_thinking)

    def _was_cut_short(self, spec: CallSpec, answer: Answer) -> bool:
        """Return whether the output limit spoilt the answer to a probe or to a summary call."""
        if spec.probed_fact:
            return answer.cut and is_recalled(spec.probed_fact, answer) is None
        output_limit = spec.request.output_limit or 0
        return spec.purpose == "summary" and is_cut_short(answer, output_limit, self._counter)


def _forecast_call(spec: CallSpec, recorded: RecordedAnswer | None, now: float) -> Call:
    """Return the call with its forecast, which is for the prompt that the server's edits leave."""
    simulator = spec.route.simulator
    if spec.edited:
        summary, forecast = forecast_passes(simulator, spec.edited, now, spec.cache_hints)
    else:
        summary, forecast = None, simulator.read(spec.request, now, spec.cache_hints)
    return Call(
        spec.request,
        spec.scripted_reply,
        forecast,
        spec.conversation,
        recorded.answer if recorded else None,
        edited=spec.edited,
        summary=summary,
    )


def _local_count(call: Call) -> int:
    return call.predicted_prompt
