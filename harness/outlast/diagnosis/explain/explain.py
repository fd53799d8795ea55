"""Name and price each break and miss in a trace."""

from collections.abc import Callable, Hashable, Iterable
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

from outlast.bench.ledger.folder import read_manifest
from outlast.diagnosis.explain.accounting import RequestProvider
from outlast.diagnosis.explain.findings import Break, Explanation, Finding, Miss, UsageTotals
from outlast.diagnosis.explain.from_logs import explain_logs, holds_logs
from outlast.diagnosis.explain.judge import RequestCheck, RequestChecker
from outlast.diagnosis.explain.profiles import ProfileChooser
from outlast.errors import InputError
from outlast.io.read.fields import as_str
from outlast.io.read.folders import is_run
from outlast.io.write.terminal import progress
from outlast.llm.prompt.messages import Request, digest, json_bytes
from outlast.llm.providers.load import GENERIC
from outlast.llm.traffic.conversations import ConversationSorter
from outlast.llm.traffic.exchange import Exchange
from outlast.logs.requests.read import exchanges_in, read_exchanges

USUAL_MINIMUM = 1_024
"""Most providers cache no shorter prompt."""
_CACHES_AT_ONCE = 64
_KEY_LENGTH = 8


def explain(
    trace: PathLike[str] | str | Iterable[Any] | None,
    provider: Path | str | None = None,
    *,
    model: str | None = None,
    prices: Path | None = None,
    keys: bool = False,
) -> Explanation:
    """`trace` is a run folder, a recording, requests or a file of them, or agents' logs.

    None is the logs that the usual agents keep. By default a run is priced as it was run, and any
    other request as its own model.
    """
    profiles = ProfileChooser(provider, model, prices)
    if not isinstance(trace, str | PathLike | None):
        return _of_exchanges(exchanges_in(trace), profiles.terms, keys)
    path = None if trace is None else Path(trace)
    if path is None or holds_logs(path):
        if keys:
            raise InputError(f"--keys: {path or 'a log'} holds no requests to hash. Leave it out.")
        return explain_logs(
            path, profiles, lambda found: _of_exchanges(read_exchanges(found), profiles.terms)
        )
    as_run = is_run(path) and not (provider or model or prices)
    return _of_exchanges(read_exchanges(path), _as_run(path) if as_run else profiles.terms, keys)


def _of_exchanges(
    exchanges: Iterable[Exchange],
    terms_of: Callable[[Exchange], RequestProvider],
    keys: bool = False,
) -> Explanation:
    analysis, chains = TraceAnalyser(terms_of), []
    with progress(0, " requests") as advance:
        for exchange in exchanges:
            analysis.add(exchange)
            if keys:
                chains.append(prefix_keys(exchange.request))
            advance(1)
    return analysis.finish(chains if keys else None)


def _as_run(folder: Path) -> Callable[[Exchange], RequestProvider]:
    terms = {name: RequestProvider(each) for name, each in read_manifest(folder).providers.items()}
    return lambda exchange: terms[exchange.provider]


class TraceAnalyser:
    """Takes exchanges one at a time, and keeps only what later ones need."""

    def __init__(self, terms_of: Callable[[Exchange], RequestProvider]) -> None:
        self._terms_of = terms_of
        self._judges: dict[Hashable, RequestChecker] = {}
        """One for each trial and model, the last used last."""
        self._conversations = ConversationSorter()
        self._judgements: list[RequestCheck] = []
        self._overlooked: set[Hashable] = set()
        self._spent = UsageTotals()
        self._profiles: dict[str, None] = {}
        self._models: dict[str, None] = {}
        self._guessed: set[int] = set()
        """The requests whose model follows no rule that we know."""
        self._small_hits = False

    def add(self, exchange: Exchange) -> Break | None:
        """Its break, as far as the requests so far can tell."""
        self._conversations.add(exchange)
        terms = self._terms_of(exchange)
        provider = terms.provider
        warm = self._judgements[exchange.link.index].warm if exchange.link else None
        scope = exchange.call and exchange.call[0], provider.model
        judge = self._judges.pop(scope) if scope in self._judges else RequestChecker(provider)
        self._judges[scope] = judge
        if len(self._judges) > _CACHES_AT_ONCE:
            del self._judges[next(iter(self._judges))]
        judgement = judge.weigh(exchange, terms, warm)
        self._judgements.append(judgement)
        self._overlooked |= judgement.overlooked
        self._count(exchange, terms, judgement)
        found = judgement.findings(self._overlooked)
        return next((finding for finding in found if isinstance(finding, Break)), None)

    def finish(self, keys: list[list[str]] | None) -> Explanation:
        findings = [
            finding
            for index, judgement in enumerate(self._judgements)
            if not self._conversations.is_side_request(index)
            for finding in judgement.findings(self._overlooked)
            if not self._may_be_below_minimum(finding)
        ]
        return Explanation(
            provider=", ".join(self._profiles),
            conversations=len(set(self._conversations.numbers())),
            sizes=[judgement.size for judgement in self._judgements],
            findings=findings,
            spent=self._spent,
            models=list(filter(None, self._models)),
            keys=keys,
        )

    def _count(self, exchange: Exchange, terms: RequestProvider, judgement: RequestCheck) -> None:
        provider = terms.provider
        model = provider.model or as_str(exchange.request.params.get("model"))
        self._profiles[provider.name] = self._models[model] = None
        if terms.inferred and provider.name == GENERIC:
            self._guessed.add(exchange.index)
        if judgement.cached is not None:
            self._spent.count(judgement.size, judgement.cached)
            self._small_hits |= 0 < judgement.cached < USUAL_MINIMUM
        self._spent.pay(judgement.cost)
        if provider.prices is None:
            self._spent.unpriced[model] += 1

    def _may_be_below_minimum(self, finding: Finding) -> bool:
        if not isinstance(finding, Miss) or finding.request not in self._guessed:
            return False
        small = finding.cached_tokens + finding.reread_tokens < USUAL_MINIMUM
        return small and not self._small_hits


def prefix_keys(request: Request) -> list[str]:
    """A hash of the cache parameters, then of those and the tools, then with each message."""
    links = [request.tools.key if request.tools else "", *(m.key for m in request.messages)]
    first = digest(json_bytes(request.cache_params))
    chain = accumulate(links, lambda so_far, key: digest(f"{so_far}{key}".encode()), initial=first)
    return [key[:_KEY_LENGTH] for key in chain]
