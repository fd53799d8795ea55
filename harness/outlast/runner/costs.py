"""From reported usage to dollars. What is not known stays None."""

from typing import Any

from outlast.endpoints.base import Usage
from outlast.providers.profile import Provider


def cost_fields(usage: Usage, provider: Provider, scripted_output: int) -> dict[str, Any]:
    """The ledger's `cost`, `cost_source` and `work_cost`."""
    if usage.billed_cost is None:
        cost = _priced(usage, provider, usage.output_tokens)
        work = _priced(usage, provider, scripted_output)
        return {"cost": cost, "cost_source": None if cost is None else "priced", "work_cost": work}
    work = None
    if usage.output_tokens == scripted_output:
        work = usage.billed_cost
    elif provider.prices and usage.output_tokens is not None:
        rate = provider.prices.at(usage.prompt_tokens or 0).output / 1e6
        work = max(0.0, usage.billed_cost + (scripted_output - usage.output_tokens) * rate)
    return {"cost": usage.billed_cost, "cost_source": "billed", "work_cost": work}


def _priced(usage: Usage, provider: Provider, output: int | None) -> float | None:
    prices, prompt = provider.prices, usage.prompt_tokens
    if prices is None or prompt is None or output is None:
        return None
    rates = prices.at(prompt)
    if (
        usage.cached_tokens is None
        and provider.cache.rule != "none"
        and rates.cached != rates.input
    ):
        return None
    # A provider that bills for writes reports them.
    return prices.cost(prompt, usage.cached_tokens or 0, usage.cache_write_tokens or 0, output)
