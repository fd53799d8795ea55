"""Finds, names and prices each cache break and miss in a trace."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

from outlast.diagnosis.explain.accounting import RequestProvider
from outlast.diagnosis.explain.findings import (
    Break,
    Explanation,
    Finding,
    Miss,
    UsageTotals,
    without_futile_advice,
)
from outlast.diagnosis.explain.from_logs import explain_logs, holds_logs
from outlast.diagnosis.explain.profiles import ProfileChooser, RunProfiles
from outlast.diagnosis.explain.request_checker import RequestCheck, RequestChecker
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
_MAX_CHECKERS = 64
_KEY_LENGTH = 8


def explain(
    trace: PathLike[str] | str | Iterable[Any] | None,
    provider: Path | str | None = None,
    *,
    model: str | None = None,
    prices: Path | None = None,
    keys: bool = False,
) -> Explanation:
    """Returns the cache breaks and misses in a trace, with the cause and the cost of each.

    `trace` is a run folder, a recording, requests or a file of them, or agents' logs. None stands
    for the logs that the usual agents keep. By default a run is priced as it was run, and any other
    request by its own model. `keys` adds the hashes of each request's prefixes.
    """
    profiles = ProfileChooser(provider, model, prices)
    explanation = _explain(trace, profiles, keys, as_run=not (provider or model or prices))
    profiles.book.warn_of_unused_entries()
    return explanation


def _explain(
    trace: PathLike[str] | str | Iterable[Any] | None,
    profiles: ProfileChooser,
    keys: bool,
    *,
    as_run: bool,
) -> Explanation:
    """Explains any kind of trace. With `as_run`, a run folder keeps its own profiles."""
    if not isinstance(trace, str | PathLike | None):
        return _explain_exchanges(exchanges_in(trace), profiles.for_exchange, keys)
    path = None if trace is None else Path(trace)
    if path is None or holds_logs(path):
        if keys:
            raise InputError(f"--keys: {path or 'a log'} holds no requests to hash. Leave it out.")
        return explain_logs(
            path, profiles, partial(_explain_exchanges, profile_for=profiles.for_exchange)
        )
    chooser = RunProfiles(path) if is_run(path) and as_run else profiles
    return _explain_exchanges(read_exchanges(path), chooser.for_exchange, keys)


def _explain_exchanges(
    exchanges: Iterable[Exchange],
    profile_for: Callable[[Exchange], RequestProvider],
    keys: bool = False,
) -> Explanation:
    analyser = TraceAnalyser(profile_for)
    key_chains = []
    with progress(0, " requests") as advance:
        for exchange in exchanges:
            analyser.add(exchange)
            if keys:
                key_chains.append(prefix_keys(exchange.request))
            advance(1)
    return analyser.finish(key_chains if keys else None)


class TraceAnalyser:
    """Analyses exchanges one at a time, and keeps only what later ones need."""

    def __init__(self, profile_for: Callable[[Exchange], RequestProvider]) -> None:
        self._profile_for = profile_for
        self._checkers: dict[Hashable, RequestChecker] = {}
        """One checker for each trial and model, with the least recently used first."""
        self._conversations = ConversationSorter()
        self._checks: list[RequestCheck] = []
        self._ignored_kinds: set[Hashable] = set()
        self._spent = UsageTotals()
        self._profiles: dict[str, None] = {}
        self._models: dict[str, None] = {}
        self._with_unknown_rule: set[int] = set()
        """The requests whose model follows no rule that we know."""
        self._saw_small_hit = False

    def add(self, exchange: Exchange) -> Break | None:
        """Adds an exchange and returns its break, as far as the requests so far can tell."""
        self._conversations.add(exchange)
        profile = self._profile_for(exchange)
        provider = profile.provider
        cache_before = self._checks[exchange.link.index].cache_after if exchange.link else None
        trial = exchange.call[0] if exchange.call else None
        scope = trial, provider.model
        checker = self._checkers.pop(scope) if scope in self._checkers else RequestChecker(provider)
        self._checkers[scope] = checker
        if len(self._checkers) > _MAX_CHECKERS:
            del self._checkers[next(iter(self._checkers))]
        check = checker.check(exchange, profile, cache_before)
        self._checks.append(check)
        self._ignored_kinds |= check.ignored_kinds
        self._add_to_totals(exchange, profile, check)
        findings = check.findings(self._ignored_kinds)
        return next((finding for finding in findings if isinstance(finding, Break)), None)

    def finish(self, keys: list[list[str]] | None) -> Explanation:
        """Returns the explanation of all the exchanges that were added."""
        findings = [
            without_futile_advice(finding)
            for index, check in enumerate(self._checks)
            if not self._conversations.is_side_request(index)
            for finding in check.findings(self._ignored_kinds)
            if not self._may_be_below_minimum(finding)
        ]
        return Explanation(
            provider=", ".join(self._profiles),
            conversations=len(set(self._conversations.numbers())),
            sizes=[check.size for check in self._checks],
            findings=findings,
            spent=self._spent,
            models=list(filter(None, self._models)),
            keys=keys,
        )

    def _add_to_totals(
        self, exchange: Exchange, profile: RequestProvider, check: RequestCheck
    ) -> None:
        provider = profile.provider
        model = provider.model or as_str(exchange.request.params.get("model"))
        self._profiles[provider.name] = self._models[model] = None
        if profile.inferred and provider.name == GENERIC:
            self._with_unknown_rule.add(exchange.index)
        if check.cached is not None:
            self._spent.count(check.size, check.cached)
            self._saw_small_hit |= 0 < check.cached < USUAL_MINIMUM
        self._spent.pay(check.cost)
        if provider.prices is None:
            self._spent.unpriced[model] += 1

    def _may_be_below_minimum(self, finding: Finding) -> bool:
        """Returns whether a miss may only be a prompt too short for an unknown model's cache."""
        if not isinstance(finding, Miss) or finding.request not in self._with_unknown_rule:
            return False
        small = finding.cached_tokens + finding.reread_tokens < USUAL_MINIMUM
        return small and not self._saw_small_hit


def prefix_keys(request: Request) -> list[str]:
    """Returns a short hash of each prefix of a request.

    The first hash covers the cache parameters, the second adds the tools, and each later one adds a
    message.
    """
    tools_key = request.tools.key if request.tools else ""
    links = [tools_key, *(message.key for message in request.messages)]
    first = digest(json_bytes(request.cache_params))
    chain = accumulate(links, lambda so_far, key: digest(f"{so_far}{key}".encode()), initial=first)
    return [key[:_KEY_LENGTH] for key in chain]
