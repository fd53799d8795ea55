"""What each logged call cost, and how much of that went on sending again what had been cached."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.llm.prompt.difference import is_miss
from outlast.llm.prompt.usage import CacheLifetime, cache_lifetime
from outlast.llm.providers.families import documented_lifetime
from outlast.llm.providers.price_book import PriceBook, PriceSource
from outlast.llm.providers.prices import MILLION, Prices
from outlast.llm.providers.profile import FIVE_MINUTES, HOUR
from outlast.logs.sessions.transcript import Log, ModelCall, ToolUse, Transcript

CHARACTERS_A_TOKEN = 3.4
"""In what Claude writes, measured where its count was logged in full."""
_AROUND_A_CALL = 70  # tokens, measured the same way
_LARGEST_PLACEHOLDER = 10
# Below this share of the estimate a count is a placeholder: if the reply had ended, and if not.
_SURELY_SHORT, _SHORT = 0.1, 0.5


class CostByCharge(NamedTuple):
    cache_reads: float = 0
    new_content: float = 0
    rewritten_after_expiry: float = 0
    rewritten_otherwise: float = 0
    output: float = 0
    unsplit: float = 0
    """A cost that the log records, for a model whose rates we do not know."""

    @property
    def input(self) -> float:
        return sum(self[:4])


class Charge(NamedTuple):
    call: ModelCall
    previous: ModelCall | None
    """The call before it in the same context."""
    rewritten: int
    """Tokens that had been sent before, and were not read from the cache."""
    idle: float | None
    """Seconds since `previous`."""
    expired: bool
    """Whether it missed the cache after a pause longer than the cache lives."""
    output_tokens: int
    estimated: bool
    """Whether the output count comes from the text, as the log holds a placeholder."""
    prices: Prices | None
    dollars: CostByCharge | None
    """None if it has no price."""


@dataclass
class Biller:
    """Charges each call once, however many of the logs that it is shown hold a copy."""

    book: PriceSource = field(default_factory=PriceBook)
    copies: int = 0
    _seen: set[int] = field(default_factory=set)

    def charges(self, log: Log) -> list[tuple[Transcript, list[Charge]]]:
        found, keys = [], set()
        for transcript in log.transcripts:
            own = []
            for charge in charges(transcript, self.book):
                call, usage = charge.call, charge.call.usage
                name = call.id or (call.time, call.model, log.format)
                key = hash((name, usage.prompt_tokens, usage.cached_tokens))
                if key in self._seen:
                    self.copies += 1
                else:
                    own.append(charge)
                    if call.id or call.time:
                        keys.add(key)
            found.append((transcript, own))
        self._seen |= keys
        return found


def charges(transcript: Transcript, book: PriceSource) -> Iterator[Charge]:
    """For each call that has usage or a cost."""
    previous: ModelCall | None = None
    opening = 0
    lifetime: CacheLifetime | None = None
    for call in transcript.billed:
        usage = call.usage
        if not (usage.prompt_tokens or usage.billed_cost):
            continue
        prompt, cached = usage.prompt_tokens or 0, usage.cached_tokens or 0
        # An advisor or a side request has a prompt of its own.
        before = None if call.purpose in ("advisor", "side") else previous
        held = before.usage.prompt_tokens or 0 if before else 0
        held = min(prompt, opening if call.follows_compaction else held)
        idle = call.time - before.time if before and call.time and before.time else None
        missed = bool(idle) and is_miss(cached, held, 1, forecast=False)
        expired = missed and _outlasts_the_cache(idle or 0, call.model, lifetime)
        output, estimated = _output(call)
        prices = book.prices(call.model, call.tier) if prompt else None
        rewritten = max(0, held - cached)
        dollars = _dollars(call, prices, rewritten, expired, output)
        yield Charge(call, before, rewritten, idle, expired, output, estimated, prices, dollars)
        if call.purpose != "advisor":
            previous, opening = call, opening or prompt
            lifetime = cache_lifetime(usage, lifetime)


def argument_size(calls: Iterable[ToolUse]) -> float:
    """In tokens, roughly."""
    return sum([call.argument_length / CHARACTERS_A_TOKEN + _AROUND_A_CALL for call in calls])


def _outlasts_the_cache(idle: float, model: str, lifetime: CacheLifetime | None) -> bool:
    return idle > (HOUR if lifetime == "1h" else documented_lifetime(model) or FIVE_MINUTES)


def _output(call: ModelCall) -> tuple[int, bool]:
    """Claude Code often logs the count from the first moment of the stream."""
    logged = call.usage.output_tokens
    if logged is not None and call.finished and logged > _LARGEST_PLACEHOLDER:
        return logged, False
    written = round(
        (len(call.text) + len(call.reasoning)) / CHARACTERS_A_TOKEN + argument_size(call.calls)
    )
    if logged is None or logged < written * (_SURELY_SHORT if call.finished else _SHORT):
        return written, True
    return logged, False


def _dollars(
    call: ModelCall, prices: Prices | None, rewritten: int, expired: bool, output: int
) -> CostByCharge | None:
    usage = call.usage
    if prices is None:
        return CostByCharge(unsplit=usage.billed_cost) if usage.billed_cost else None
    prompt = usage.prompt_tokens or 0
    rates = prices.at(prompt)
    cached = min(prompt, usage.cached_tokens or 0)
    written = min(prompt - cached, usage.cache_write_tokens or 0)
    uncached_cost = rates.microdollars(
        fresh=prompt - cached - written,
        written=written,
        written_1h=usage.cache_write_1h_tokens or 0,
    )
    # Rewritten tokens are charged at the mean rate of the call's uncached tokens.
    rewritten_cost = uncached_cost * rewritten / (prompt - cached) if rewritten else 0
    return CostByCharge(
        cache_reads=rates.microdollars(cached=cached) / MILLION,
        new_content=(uncached_cost - rewritten_cost) / MILLION,
        rewritten_after_expiry=rewritten_cost / MILLION if expired else 0.0,
        rewritten_otherwise=0.0 if expired else rewritten_cost / MILLION,
        output=rates.microdollars(output=output) / MILLION,
    )
