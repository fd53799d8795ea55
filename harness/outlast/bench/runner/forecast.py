"""The simulated cost of a live run, which is checked before anything is sent."""

from collections import defaultdict
from dataclasses import replace

from outlast.bench.analysis.arithmetic import total
from outlast.bench.ledger.folder import Run
from outlast.bench.runner.caps import describe_caps
from outlast.bench.runner.plan import Plan
from outlast.errors import InputError
from outlast.io.write.figures import dollars, plural
from outlast.io.write.terminal import note
from outlast.llm.endpoints.base import Spend
from outlast.llm.endpoints.budget import Budget, cost_flag, tokens_flag
from outlast.llm.endpoints.metered import first_reservation
from outlast.llm.providers.profile import Provider

_REPEATS_FORESEEN = 3
_HEADROOM = 1.25  # for an endpoint that counts more tokens, or misses more, than was forecast


def sample_of(plan: Plan) -> Plan:
    """The trials to simulate. Repeats differ only by chance, so a few stand for all."""
    few = [trial.simulated() for trial in plan.trials if trial.start.repeat <= _REPEATS_FORESEEN]
    return replace(plan, trials=few)


def announce(plan: Plan, sample: Run, budget: Budget) -> None:
    """Print the forecast and the cap. Refuse the run if the forecast is above the default cap."""
    repeats = plan.settings.repeats
    times = max(1, repeats / _REPEATS_FORESEEN)
    providers = {trial.start.provider: trial.provider for trial in plan.trials}
    calls = [call for trial in sample.trials for call in trial.calls if call.sent]
    amounts = dict.fromkeys(providers, Spend())
    for call in calls:
        amounts[call.provider] += Spend(call.cost or 0, call.budget_tokens or 0)
    planned = [(providers[name], _scaled(amount, times)) for name, amount in amounts.items()]
    whole = sum((amount for _, amount in planned), Spend())

    unknown = total(call.cost for call in calls) is None
    cost = "? (no price is known)" if unknown else dollars(whole.cost)
    work = f"{plural(round(times * len(calls)), 'call')} and {whole.tokens:,} tokens"
    basis = f", going by {_REPEATS_FORESEEN} of its {repeats:,} repeats" * (times > 1)
    line = f"Simulated cost of this live run: {cost} for {work}{basis}."

    budget.enough = budget.used + _scaled(whole, _HEADROOM) + _largest_round(sample, providers)
    default = budget.default
    if default and (limit := default.passed_by(planned)):
        priced = all(provider.prices for provider in providers.values())
        flag = cost_flag(budget.enough.cost) if priced else tokens_flag(budget.enough.tokens)
        raise InputError(
            f"{line} That is above the default cap of {limit}, so nothing was sent. "
            f"To run it, add {flag}"
        )
    note(f"{line} {describe_caps(budget, list(providers.values()))}")


def _scaled(amount: Spend, times: float) -> Spend:
    return Spend(amount.cost * times, round(amount.tokens * times))


def _largest_round(sample: Run, providers: dict[str, Provider]) -> Spend:
    """The most that calls which start together reserve. A cap needs this much room to spare."""
    rounds: defaultdict[object, Spend] = defaultdict(Spend)
    for call in (call for trial in sample.trials for call in trial.calls if call.sent):
        sizes = call.local_tokens, call.scripted_output_tokens
        rounds[call.key, call.time] += first_reservation(providers[call.provider], *sizes)
    return Spend(
        max((each.cost for each in rounds.values()), default=0),
        max((each.tokens for each in rounds.values()), default=0),
    )
