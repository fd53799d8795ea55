"""Name and price each break and miss in a trace."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

from outlast.diagnosis.findings import Break, Explanation, Miss
from outlast.diagnosis.judge import Judge, Judgement
from outlast.ledger.folder import is_run, read_manifest
from outlast.ledger.records import TrialKey
from outlast.providers.load import load_provider
from outlast.providers.profile import Provider
from outlast.traces.conversations import Conversations
from outlast.traces.exchange import Exchange
from outlast.traces.read import exchanges_in, read_exchanges
from outlast.wire.messages import Request, digest, json_bytes

USUAL_MINIMUM = 1_024
"""Most providers cache no shorter prompt."""
_TRIALS_AT_ONCE = 64
_KEY_LENGTH = 8


def explain(
    trace: PathLike[str] | str | Iterable[Any],
    provider: Path | str | None = None,
    *,
    keys: bool = False,
) -> Explanation:
    """`trace` is a run folder, a recording, a file of requests, or the requests.

    Without `provider`, a run is priced as it was run, and anything else as `generic`.
    """
    if isinstance(trace, str | PathLike):
        path = Path(trace)
        run, exchanges = path if is_run(path) else None, read_exchanges(path)
    else:
        run, exchanges = None, exchanges_in(trace)
    if provider is None and run:
        profiles = read_manifest(run).providers
        analysis = Analysis(lambda trial: profiles[trial.provider] if trial else load_provider())
        name = ", ".join(profiles)
    else:
        profile = load_provider(provider)
        analysis, name = Analysis(lambda trial: profile), profile.name
    chains = []
    for exchange in exchanges:
        analysis.add(exchange)
        if keys:
            chains.append(prefix_keys(exchange.request))
    guessing = provider is None and not run
    return analysis.finish(name, chains if keys else None, guessing=guessing)


class Analysis:
    """Takes exchanges one at a time, and keeps only what later ones need."""

    def __init__(self, provider_of: Callable[[TrialKey | None], Provider]) -> None:
        self._judge = lru_cache(_TRIALS_AT_ONCE)(lambda trial: Judge(provider_of(trial)))
        self._conversations = Conversations()
        self._judgements: list[Judgement] = []
        self._counts: list[tuple[int, int]] = []
        """Prompt and cached tokens, where both were reported."""

    def add(self, exchange: Exchange) -> Break | None:
        """Its break, as far as the requests so far can tell."""
        self._conversations.add(exchange)
        warm = self._judgements[exchange.link.index].warm if exchange.link else None
        judge = self._judge(exchange.call[0] if exchange.call else None)
        judgement = judge.weigh(exchange, warm)
        self._judgements.append(judgement)
        if judgement.cached is not None:
            self._counts.append((judgement.size, judgement.cached))
        return judgement.broke

    def finish(self, provider: str, keys: list[list[str]] | None, *, guessing: bool) -> Explanation:
        """`guessing` says that the profile is not known to be that of the trace's provider."""
        aside = self._conversations.is_side_request
        judgements = [each for index, each in enumerate(self._judgements) if not aside(index)]
        misses = [judgement.missed for judgement in judgements if judgement.missed]
        if guessing and not any(0 < cached < USUAL_MINIMUM for _, cached in self._counts):
            misses = list(filter(_above_usual_minimum, misses))
        sent = sum(prompt for prompt, _ in self._counts)
        uncached = sum(max(0, prompt - cached) for prompt, cached in self._counts)
        return Explanation(
            provider=provider,
            conversations=len(set(self._conversations.numbers())),
            sizes=[judgement.size for judgement in self._judgements],
            breaks=[judgement.broke for judgement in judgements if judgement.broke],
            misses=misses,
            calls_with_usage=len(self._counts),
            uncached_share=uncached / sent if sent else None,
            keys=keys,
        )


def prefix_keys(request: Request) -> list[str]:
    """A hash of the cache parameters, then of those and the tools, then with each message."""
    links = [request.tools.key if request.tools else "", *(m.key for m in request.messages)]
    first = digest(json_bytes(request.cache_params))
    chain = accumulate(links, lambda so_far, key: digest(f"{so_far}{key}".encode()), initial=first)
    return [key[:_KEY_LENGTH] for key in chain]


def _above_usual_minimum(miss: Miss) -> bool:
    return miss.cached_tokens + miss.reread_tokens >= USUAL_MINIMUM
