"""Works out what each logged call cost, and how much of that went on cache misses.

A call's prompt normally starts with the prompt of the call before it. The tokens of that shared
prefix that were not read from the cache are called rewritten.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from outlast.llm.prompt.difference import is_miss
from outlast.llm.prompt.usage import CacheLifetime, cache_lifetime
from outlast.llm.providers.families import documented_lifetime
from outlast.llm.providers.price_book import PriceBook, PriceSource, price_period
from outlast.llm.providers.prices import MILLION, Prices
from outlast.llm.providers.profile import FIVE_MINUTES, HOUR
from outlast.logs.sessions.copies import SeenCalls
from outlast.logs.sessions.transcript import Log, ModelCall, ToolUse, Transcript

CHARACTERS_A_TOKEN = 3.4
"""The mean length of a token that Claude writes, measured on replies with a full logged count."""
_TOOL_CALL_OVERHEAD_TOKENS = 70  # This was measured on the same replies.
_LARGEST_PLACEHOLDER = 10
# A logged output count below this share of the estimate is taken for a placeholder.
_MIN_SHARE_IF_FINISHED = 0.1
_MIN_SHARE_IF_UNFINISHED = 0.5


class CostByCharge(NamedTuple):
    """A cost in dollars, split by what it paid for."""

    cache_reads: float = 0
    new_content: float = 0
    rewritten_after_expiry: float = 0
    rewritten_otherwise: float = 0
    output: float = 0
    unsplit: float = 0
    """A cost that the log records, for a model whose rates we do not know."""

    @property
    def input(self) -> float:
        """The cost of the prompt: the four charges before `output`."""
        return self[0] + self[1] + self[2] + self[3]


class Charge(Struct):
    """One logged call, with its cost and its use of the cache."""

    call: ModelCall
    previous: ModelCall | None
    """The call before it in the same context."""
    rewritten: int
    """Tokens that had been sent before, and were not read from the cache."""
    idle: float | None
    """Seconds since `previous`."""
    expired: bool
    """Whether the call missed the cache after a pause longer than the cache lives."""
    output_tokens: int
    estimated: bool
    """Whether the output count comes from the text, as the log holds a placeholder."""
    prices: Prices | None
    dollars: CostByCharge | None
    """The cost of the call, or None if it has no price."""


@dataclass
class Biller:
    """Charges each call once, however many of the logs that it is shown hold a copy."""

    book: PriceSource = field(default_factory=PriceBook)
    copies: int = 0
    """How many calls were skipped because an earlier log held them."""
    seen: SeenCalls = field(default_factory=SeenCalls)

    def charges(self, log: Log) -> list[tuple[Transcript, list[Charge]]]:
        """Returns each transcript with the charges for its calls that no earlier log held."""
        copies = self.seen.copies_in(log)
        self.copies += len(copies)
        return [
            (transcript, [new for new in charges(transcript, self.book) if new.call not in copies])
            for transcript in log.transcripts
        ]


def charges(transcript: Transcript, book: PriceSource) -> Iterator[Charge]:
    """Yields a charge for each call of the transcript that has usage or a cost."""
    previous: ModelCall | None = None
    first_prompt = 0
    time = transcript.started
    lifetime: CacheLifetime | None = None
    prices_by_terms: dict[object, Prices | None] = {}
    for call in transcript.billed:
        usage = call.usage
        if not (usage.prompt_tokens or usage.billed_cost):
            continue
        prompt, cached = usage.prompt_tokens or 0, usage.cached_tokens or 0
        # An advisor or a side request has a prompt of its own.
        has_own_prompt = call.purpose in ("advisor", "side")
        before = None if has_own_prompt else previous
        previous_prompt = (before.usage.context_tokens or 0) if before else 0
        # After a compaction, at most the session's first prompt is still a shared prefix.
        shared_prefix = min(prompt, first_prompt if call.follows_compaction else previous_prompt)
        idle = call.time - before.time if before and call.time and before.time else None
        rewritten = shared_prefix - cached if shared_prefix > cached else 0
        missed = rewritten > 0 and is_miss(cached, shared_prefix, 1, forecast=False)
        expired = missed and _outlasts_the_cache(idle, call.model, lifetime)
        output, estimated = _output_tokens(call)
        time = call.time or time
        # Most calls are served on the same terms as an earlier one, and a lookup is slow.
        terms = call.model, call.tier, call.asked_tier, call.region, price_period(time), not cached
        if prompt and terms not in prices_by_terms:
            prices_by_terms[terms] = prices_of(call, book, time)
        prices = prices_by_terms[terms] if prompt else None
        dollars = _split_cost(call, prices, rewritten, expired, output)
        yield Charge(call, before, rewritten, idle, expired, output, estimated, prices, dollars)
        if not has_own_prompt:
            previous = call
            first_prompt = first_prompt or prompt
            lifetime = cache_lifetime(usage, lifetime)


def prices_of(call: ModelCall, book: PriceSource, time: float | None) -> Prices | None:
    """Returns the prices that a call had at `time`, in its service tier and region."""
    tier = call.priced_tier
    if call.usage.cached_tokens:
        book.require_cached_rate(call.model, tier)
    prices = book.prices(call.model, tier, time=time, region=call.region)
    if prices is None and call.asked_tier and not call.tier:
        # A model that does not offer the tier that was asked for is served at the usual one.
        return book.prices(call.model, time=time, region=call.region)
    return prices


def argument_size(calls: Iterable[ToolUse]) -> float:
    """Estimates the tokens that the model wrote to make these tool calls."""
    tokens = 0.0
    for call in calls:
        tokens += call.argument_length / CHARACTERS_A_TOKEN + _TOOL_CALL_OVERHEAD_TOKENS
    return tokens


def _outlasts_the_cache(idle: float | None, model: str, lifetime: CacheLifetime | None) -> bool:
    if not idle:
        return False
    return idle > (HOUR if lifetime == "1h" else documented_lifetime(model) or FIVE_MINUTES)


def _output_tokens(call: ModelCall) -> tuple[int, bool]:
    """Returns a call's output tokens, and whether they are estimated from its text.

    Claude Code often logs a placeholder: the count from the first moment of the stream.
    """
    logged = call.usage.output_tokens
    if logged is not None and call.finished and logged > _LARGEST_PLACEHOLDER:
        return logged, False
    estimate = round(
        (len(call.text) + len(call.reasoning)) / CHARACTERS_A_TOKEN + argument_size(call.calls)
    )
    min_share = _MIN_SHARE_IF_FINISHED if call.finished else _MIN_SHARE_IF_UNFINISHED
    if logged is None or logged < estimate * min_share:
        return estimate, True
    return logged, False


def _split_cost(
    call: ModelCall, prices: Prices | None, rewritten: int, expired: bool, output: int
) -> CostByCharge | None:
    """Splits a call's cost by charge. Without prices, only a logged cost is known."""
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
    cache_reads = cached * rates.cached / MILLION
    new_content = (uncached_cost - rewritten_cost) / MILLION
    after_expiry, otherwise = (rewritten_cost, 0) if expired else (0, rewritten_cost)
    output_cost = output * rates.output / MILLION
    return CostByCharge(
        cache_reads, new_content, after_expiry / MILLION, otherwise / MILLION, output_cost
    )
