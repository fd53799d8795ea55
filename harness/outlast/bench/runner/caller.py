"""Makes one call of a trial: forecast it, send it through the window and the budget, record it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from outlast.bench.audit.recall import recalls, starved
from outlast.bench.ledger.records import CallRecord, Purpose, TrialStatus
from outlast.bench.ledger.request_log import RequestEncoder, TracedCall
from outlast.bench.ledger.writer import LedgerEntry
from outlast.bench.runner.plan import TrialPlan
from outlast.bench.runner.replay_source import RecordedCall, ReplaySource
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.thinking import ReasoningAllowance
from outlast.bench.scenario.schema import Fact
from outlast.bench.scenario.steps import ScriptStep
from outlast.llm.endpoints.anomalies import AnomalyDetector
from outlast.llm.endpoints.base import Answer, Call, Endpoint, SimulatedEndpoint, WindowedEndpoint
from outlast.llm.endpoints.budget import Budget, OverBudget
from outlast.llm.endpoints.keys import key_for
from outlast.llm.endpoints.metered import MeteredEndpoint
from outlast.llm.endpoints.trial_budget import TrialBudget
from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.hashes import Hasher, Hashes
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.request import least_output
from outlast.llm.providers.call_prices import Billing, with_prices
from outlast.llm.providers.dialect import Dialect
from outlast.llm.providers.prices import Prices, Rates
from outlast.llm.providers.profile import Provider, offers_lifetimes
from outlast.llm.simulator.cache import NO_HINTS, CacheHints, Simulator

if TYPE_CHECKING:
    from outlast.llm.endpoints.live import LiveEndpoint

# On the virtual clock a call takes a second, and starts to answer half way through.
CALL_SECONDS = 1.0
_PATIENCE = 0.25  # of the cache's lifetime


class TrialEnded(BaseException):
    """Ends a trial. Not an Exception, so that an arm's own `except` cannot swallow it."""

    def __init__(self, status: TrialStatus, message: str | None) -> None:
        self.status, self.message = status, message


class RunAborted(BaseException):
    """Carries an error that ends the whole run past an arm's `except`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass
class RunResources:
    """What the run lends to a trial."""

    emit: Callable[[LedgerEntry], None]
    budget: Budget = field(default_factory=Budget)
    replay_source: ReplaySource | None = None
    traces: bool = True
    stopping: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True, eq=False)
class ModelRoute:
    """The way to one model, with one cache lifetime."""

    provider: Provider
    dialect: Dialect
    simulator: Simulator
    metered: MeteredEndpoint
    endpoint: Endpoint


class CallSpec(NamedTuple):
    """A call that a conversation wants made."""

    line: ModelRoute
    request: Request
    scripted: Message
    draft: CallRecord
    """What the conversation knows of the call's ledger line. Its time is the virtual clock's."""
    probed: Fact | None = None
    """What the answer should recall."""
    logged: CacheHints = NO_HINTS


class Caller:
    def __init__(self, plan: TrialPlan, resources: RunResources) -> None:
        self.plan, self.resources = plan, resources
        provider, start = plan.provider, plan.start
        self._source = source = resources.replay_source
        self._resuming = source is not None and source.resuming
        self._billed = source.billed if source and self._resuming else {}
        self.lines = len(self._billed)
        """How many the trial has in usage.jsonl."""
        self.prices_read = False
        self.counter = counter_for(provider.tokens)
        self.encoder, self._hasher = RequestEncoder(), Hasher()
        online = plan.live and (source is None or self._resuming)
        key = key_for(provider, start.arm) if online else None
        self._live = live_endpoint(provider, plan.settings, key, start.salt) if plan.live else None
        self.watch = AnomalyDetector(provider, self._live or SimulatedEndpoint())
        """The simulator goes around it, so that it expects our own counts."""
        self._lines: dict[tuple[str, float | None], ModelRoute] = {}
        self._thinking = ReasoningAllowance()
        self._new_calls = 0
        # A scripted pause may already use up all but a moment of the cache's lifetime.
        patience = 0 if plan.settings.real_time else _PATIENCE * (provider.cache.ttl or inf)
        self.account = TrialBudget(resources.budget, patience)
        self._held_back: list[LedgerEntry] | None = None
        self._lock = threading.Lock()

    def line(self, step: ScriptStep, lifetime: float | None) -> ModelRoute:
        if found := self._lines.get((step.model, lifetime)):
            return found
        provider, asked = self.plan.provider_at(step), (step.model, lifetime)
        lifetime = lifetime if lifetime and offers_lifetimes(provider) else provider.cache.ttl
        with self._lock:
            if (key := (step.model, lifetime)) not in self._lines:
                limit = self.plan.limit_at(step)
                self._lines[key] = self._open(Billing(provider, lifetime), limit)
            return self._lines.setdefault(asked, self._lines[key])

    def _open(self, billing: Billing, limit: int) -> ModelRoute:
        plan, watch, provider = self.plan, self.watch, billing.provider
        inner: Endpoint = watch if self._live else SimulatedEndpoint()
        metered = MeteredEndpoint(inner, self.account, billing, watch.bound, exact=not plan.live)
        expected = watch.least_prompt if plan.live else watch.expected_prompt
        return ModelRoute(
            provider,
            Dialect(provider, plan.start.salt),
            Simulator(provider, limit, (plan.script_seed, plan.start.arm)),
            metered,
            WindowedEndpoint(metered, limit, expected),
        )

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Record the simulated calls made inside only if the cap covers them all."""
        self._held_back = []
        self.account.defer()
        try:
            yield
        finally:
            entries, self._held_back = self._held_back, None
            if not self.account.admit_deferred():
                self.lines -= len(entries)
                raise TrialEnded("budget", self.account.refusal)
            for entry in entries:
                self.resources.emit(entry)

    def call(self, spec: CallSpec, conversation: str) -> Answer:
        try:
            while True:
                if self.resources.stopping.is_set():
                    raise KeyboardInterrupt
                earlier = self._earlier(spec)
                if not (earlier and self._resuming):
                    return self._make(spec, earlier, conversation)
                # A resume is a second chance for a call that failed, with a line of its own.
                answer = self._make(spec._replace(draft=replace(spec.draft)), earlier, conversation)
                if answer.status != "error":
                    return answer
        except OverBudget:
            raise TrialEnded("budget", self.account.refusal) from None
        except Exception as error:
            raise RunAborted(error) from None

    def warnings(self) -> list[str]:
        lines = dict.fromkeys(self._lines.values())
        metered = (each for line in lines for each in line.metered.warnings())
        return [*self.watch.warnings(), *metered, *self._thinking.warnings()]

    def close(self) -> None:
        self.account.close()
        if self._live:
            self._live.close()

    def _make(self, spec: CallSpec, earlier: RecordedCall | None, conversation: str) -> Answer:
        now = earlier.time if earlier else time.time() if self._live else spec.draft.time
        with self._lock:
            forecast = spec.line.simulator.read(spec.request, now, spec.logged)
        recorded = self._recorded(spec.request, earlier) if earlier else None
        call = Call(spec.request, spec.scripted, forecast, spec.draft.conversation, recorded)
        if self._live:
            line = earlier and self._source and self._source.billed.get(earlier.call)
            call = replace(
                call,
                room=self._room(call, spec.draft.purpose),
                stopping=self.resources.stopping.is_set,
                time=now,
                priced=as_billed(line, spec.line.provider) if line else None,
                caller=conversation,
            )
        answer = spec.line.endpoint.send(call)
        if self._live:
            self._thinking.see(spec.draft.purpose, answer, self._cut_short(spec, answer))
        if answer.sent:
            self._fill_cache(spec.line.simulator, call, answer, now)
        if not (earlier and earlier.call in self._billed):
            self._record(spec, call, answer, earlier, now)
        return answer

    def _room(self, call: Call, purpose: Purpose) -> int:
        """Up to half of what the window has to spare, but never less than the API takes."""
        allowance = call.request.output_limit or 0
        spare = self.plan.limit - self.watch.bound(call) - allowance
        least = least_output(self.plan.provider.api, call.request) - allowance
        return max(0, least, min(self._thinking.room(purpose), spare // 2))

    def _cut_short(self, spec: CallSpec, answer: Answer) -> bool:
        if spec.probed:
            return answer.cut and recalls(spec.probed, answer) is None
        limit = spec.request.output_limit or 0
        return spec.draft.purpose == "summary" and starved(answer, limit, self.counter)

    def _earlier(self, spec: CallSpec) -> RecordedCall | None:
        if not (source := self._source):
            return None
        earlier = source.take(spec.draft.conversation, spec.request)
        if earlier is None and not self._resuming:
            if (end := source.trial.end) and end.status == "budget":
                raise TrialEnded("budget", end.message)
            raise source.mismatch(f"call {source.last_number + 1} is not in the recording")
        return earlier

    def _recorded(self, request: Request, earlier: RecordedCall) -> Answer:
        if self._live is None:
            return Answer()  # the simulator answers as it did
        if isinstance(earlier, CallRecord):
            usage = Usage(earlier.prompt_tokens, earlier.cached_tokens, None, earlier.output_tokens)
            return Answer(earlier.status, usage, error=earlier.error)
        if earlier.exchange is None:
            return Answer("error", error=f"the recording has no reply to call {earlier.call}")
        return self._live.replay(request, earlier.exchange)

    def _fill_cache(self, cache: Simulator, call: Call, answer: Answer, sent_at: float) -> None:
        if self._live:
            reply, waited = answer.reply, (answer.ttft_ms or answer.latency_ms or 0) / 1000
        else:
            reply, waited = answer.reply if self.plan.replies_are_own else None, CALL_SECONDS / 2
        with self._lock:
            cache.write(call.forecast, reply, sent_at + waited)

    def _record(
        self, spec: CallSpec, call: Call, answer: Answer, earlier: RecordedCall | None, now: float
    ) -> None:
        if earlier:  # paid for, but not yet in the ledger that the budget started from
            self.resources.budget.add(answer.counted)
        # Numbered as they finish, so that calls made together leave no gap if the run is killed.
        with self._lock:
            self.lines += 1
            self._new_calls += earlier is None
            before = self._source.last_number if self._source else 0
            name, number = call.conversation, earlier.call if earlier else before + self._new_calls
            line, encoded = spec.draft, None
            line.call, line.time = number, now
            line.resumed = self._resuming and before > 0 and number == before + 1
            line.recalled = recalls(spec.probed, answer) if spec.probed else None
            complete(line, call, answer, spec.line.provider, self._hasher(call.request))
            if self.resources.traces and not (self._resuming and earlier):
                traced = TracedCall(line.key, name, number, now, call.request, answer.exchange)
                encoded = self.encoder.encode(traced)
            if self._held_back is None or earlier:
                self.resources.emit(LedgerEntry(line, encoded))
            else:
                self._held_back.append(LedgerEntry(line, encoded))


def live_endpoint(
    provider: Provider, settings: Settings, key: str | None, salt: str
) -> "LiveEndpoint":
    from outlast.llm.endpoints.live import LiveEndpoint

    stream, retries, timeout = settings.stream, settings.retries, settings.timeout
    return LiveEndpoint(
        provider, key=key, salt=salt, stream=stream, retries=retries, timeout=timeout
    )


def complete(
    line: CallRecord, call: Call, answer: Answer, provider: Provider, hashes: Hashes
) -> None:
    """`line` holds what the conversation knows of the call. Copying it would be slow."""
    forecast, allowance, sent = call.forecast, call.request.output_limit or 0, answer.sent
    usage = answer.usage if sent else Usage()
    line.status, line.sent, line.error = answer.status, sent, answer.error
    line.prompt_tokens, line.output_tokens = usage.prompt_tokens, usage.output_tokens
    line.cached_tokens, line.cache_write_tokens = usage.cached_tokens, usage.cache_write_tokens
    line.reasoning_tokens, line.energy_joules = usage.reasoning_tokens, usage.energy_joules

    own = answer.priced or provider
    line.model, line.cost = provider.model, own.cost(usage)
    line.input_cost = _priced(usage, own, output=0)
    if own is not provider and own.prices != provider.prices:
        rates = own.prices and own.prices.at(usage.prompt_tokens or 0)
        line.prices = rates.model_dump(include=set(Rates.model_fields)) if rates else {}
    as_scripted = usage.billed_cost is None and usage.output_tokens == allowance
    if as_scripted and line.prices is None:
        line.work_cost = line.cost
    else:
        line.work_cost = _work_cost(usage, provider, own, allowance)
    if line.cost is not None:
        line.cost_source = "priced" if usage.billed_cost is None else "billed"
    line.budget_cost, line.budget_tokens = answer.counted.cost, answer.counted.tokens

    line.latency_ms, line.ttft_ms = answer.latency_ms, answer.ttft_ms
    line.attempts = answer.attempts
    line.local_tokens, line.scripted_output_tokens = forecast.prompt_tokens, allowance
    line.reusable_tokens = forecast.reusable_tokens
    if sent:
        line.predicted_cached_tokens = forecast.cached_tokens
        line.modelled_ttft_ms = forecast.ttft_ms
    line.system_prompt_hash, line.tool_manifest_hash, line.history_hash, line.prefix_hash = hashes


def as_billed(line: CallRecord, provider: Provider) -> Provider:
    """The provider with the prices that a recorded call had."""
    if line.prices is None:
        return provider
    whole = line.prices.keys() == Rates.model_fields.keys()
    return with_prices(provider, Prices.model_validate(line.prices) if whole else None)


def _priced(usage: Usage, provider: Provider, output: int) -> float | None:
    return provider.cost(
        Usage(usage.prompt_tokens, usage.cached_tokens, usage.cache_write_tokens, output)
    )


def _work_cost(usage: Usage, run: Provider, own: Provider, scripted_output: int) -> float | None:
    """What it would have cost at the run's prices, had the model written just the script's reply.

    At the call's `own` prices, an arm that happened to run in peak hours would look worse.
    """
    if usage.billed_cost is None or own.prices is None:
        return _priced(usage, run, scripted_output)
    if usage.output_tokens is None:
        return None
    rate = own.prices.at(usage.prompt_tokens or 0).output / 1e6
    billed = max(0.0, usage.billed_cost + (scripted_output - usage.output_tokens) * rate)
    at_run, at_own = (_priced(usage, each, scripted_output) for each in (run, own))
    return billed * (at_run / at_own) if at_run and at_own else billed
