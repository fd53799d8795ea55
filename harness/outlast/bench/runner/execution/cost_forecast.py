"""Forecasts the cost of a live run by simulating it, before anything is sent."""

from collections import defaultdict
from dataclasses import replace

from outlast.bench.analysis.arithmetic import total
from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.records import CallRecord
from outlast.bench.runner.execution.caps import describe_caps
from outlast.bench.runner.planning.plan import Plan
from outlast.errors import InputError
from outlast.io.write.formatting import dollars, plural
from outlast.io.write.terminal import note
from outlast.llm.endpoints.base import Spend
from outlast.llm.endpoints.budget import Budget, cost_flag, tokens_flag
from outlast.llm.endpoints.metered import first_reservation
from outlast.llm.providers.profile import Provider

_REPEATS_SIMULATED = 3
# A suggested cap allows for an endpoint that counts more tokens, or misses more, than forecast.
_HEADROOM = 1.25


def sample_of(plan: Plan) -> Plan:
    """Return the plan to simulate. Repeats differ only by chance, so a few stand for all."""
    trials = [trial for trial in plan.trials if trial.start.repeat <= _REPEATS_SIMULATED]
    return replace(plan, trials=[trial.simulated() for trial in trials])


def announce_forecast(plan: Plan, sample: Run, budget: Budget) -> None:
    """Print the forecast and the cap. Refuse the run if the forecast is above the default cap.

    `sample` is the simulated run of `sample_of(plan)`. This also sets `budget.enough`.
    """
    repeats = plan.settings.repeats
    scale = max(1, repeats / _REPEATS_SIMULATED)
    providers = {trial.start.provider: trial.endpoint for trial in plan.trials}
    calls = [call for trial in sample.trials for call in trial.calls if call.sent]
    if plan.settings.spot_check:
        calls = [call for call in calls if call.spot_check]
    simulated = dict.fromkeys(providers, Spend())
    for call in calls:
        simulated[call.provider] += Spend(call.cost or 0, call.budget_tokens or 0)
    planned = [(providers[name], _scaled(spend, scale)) for name, spend in simulated.items()]
    forecast = sum((spend for _, spend in planned), Spend())

    is_unpriced = total(call.cost for call in calls) is None
    cost = "? (no price is known)" if is_unpriced else dollars(forecast.cost)
    work = f"{plural(round(scale * len(calls)), 'call')} and {forecast.tokens:,} tokens"
    basis = f", going by {_REPEATS_SIMULATED} of its {repeats:,} repeats" if scale > 1 else ""
    subject = "spot check" if plan.settings.spot_check else "live run"
    summary = f"Simulated cost of this {subject}: {cost} for {work}{basis}."
    if plan.settings.spot_check:
        summary += " It costs more if the model's answers are longer than the script's."

    budget.enough = budget.used + _scaled(forecast, _HEADROOM) + _largest_round(calls, providers)
    if budget.default and (limit := budget.default.passed_by(planned)):
        all_priced = all(provider.prices for provider in providers.values())
        flag = cost_flag(budget.enough.cost) if all_priced else tokens_flag(budget.enough.tokens)
        raise InputError(
            f"{summary} That is above the default cap of {limit}, so nothing was sent. "
            f"To run it, add {flag}"
        )
    note(f"{summary} {describe_caps(budget, list(providers.values()))}")


def _scaled(spend: Spend, factor: float) -> Spend:
    return Spend(spend.cost * factor, round(spend.tokens * factor))


def _largest_round(calls: list[CallRecord], providers: dict[str, Provider]) -> Spend:
    """Return the most that calls which start together reserve. A cap needs this much to spare."""
    rounds: defaultdict[object, Spend] = defaultdict(Spend)
    for call in calls:
        rounds[call.key, call.time] += first_reservation(
            providers[call.provider], call.local_tokens, call.scripted_output_tokens
        )
    return Spend(
        max((reserved.cost for reserved in rounds.values()), default=0),
        max((reserved.tokens for reserved in rounds.values()), default=0),
    )
