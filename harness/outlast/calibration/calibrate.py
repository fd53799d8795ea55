"""Connects to an endpoint within a budget, and runs the calibration on it."""

import secrets
from contextlib import closing
from pathlib import Path

from outlast.bench.runner.caller import live_endpoint
from outlast.bench.runner.execution.caps import budget_for, describe_caps
from outlast.bench.runner.settings import Settings
from outlast.calibration.prober import Clock, Prober
from outlast.calibration.survey import Calibration, Survey
from outlast.calibration.window import listed_model
from outlast.errors import InputError
from outlast.io.write.terminal import note
from outlast.llm.endpoints.keys import headers_for, key_for
from outlast.llm.prompt.counting import TokenModel, counter_for
from outlast.llm.providers.address import is_loopback
from outlast.llm.providers.profile import Provider
from outlast.parallel.stopping import stopping_at_once

# DeepSeek's cache takes seconds to build, so a remote endpoint is given this long.
_SETTLE_SECONDS = 3


def calibrate(
    provider: Provider, settings: Settings, tokenizer: str | None, lifetime: float | None
) -> Calibration:
    """Measure the endpoint at `provider.base_url`. `lifetime` is the longest pause to try."""
    url = provider.base_url
    if url is None:
        raise InputError(f"the provider {provider.name!r} has no address. Give --base-url.")
    budget = budget_for(settings, live=True)
    budget.require_prices(provider.model or url, provider.prices)
    provider = provider.model_copy(update={"tokens": _tokenizer_only(provider.tokens, tokenizer)})
    counter_for(provider.tokens)  # This refuses a bad tokenizer before any call is made.
    key = key_for(provider, "calibrate")
    salt = secrets.token_hex(8)
    is_local = is_loopback(url)
    note(describe_caps(budget, [provider]))
    listed = listed_model(url, provider.model, headers_for(provider, key))
    provider = provider.model_copy(update={"model": provider.model or listed.model})
    with closing(live_endpoint(provider, settings, key, salt)) as live, stopping_at_once():
        clock = Clock(settle=0 if is_local else _SETTLE_SECONDS)
        prober = Prober(provider, live, salt, budget, clock)
        prober.window = listed.window
        free = is_local and provider.prices is None and key is None
        return Survey(provider, prober).run(lifetime, free=free)


def _tokenizer_only(tokens: TokenModel, tokenizer: str | None) -> TokenModel:
    """A token model that names only its tokenizer, leaving its scale and overheads to be fitted."""
    if tokenizer is None:
        name = "huggingface" if tokens.huggingface else "encoding"
        return TokenModel(**{name: getattr(tokens, name)})
    if Path(tokenizer).exists():
        return TokenModel(huggingface=str(Path(tokenizer).resolve()))
    if tokenizer.endswith(".json"):
        raise InputError(f"--tokenizer {tokenizer}: no such file. Check the path.")
    # The name of a Hugging Face model has a slash, and the name of a tiktoken encoding has none.
    return TokenModel(huggingface=tokenizer) if "/" in tokenizer else TokenModel(encoding=tokenizer)
