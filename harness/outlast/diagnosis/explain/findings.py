"""Defines the results of `explain`: each finding, and the totals over all of them.

The field names of the findings are the keys of the JSON output, so they must not change.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from math import inf
from typing import Any, ClassVar

from outlast.diagnosis.explain.causes.catalogue import BEYOND_ANY_LIFETIME, Cause
from outlast.llm.prompt.difference import RequestSection
from outlast.llm.providers.families import maker
from outlast.llm.providers.profile import HOUR

FORMAT = 1
DEPTHS = (0, 8_000, 32_000, 128_000)
"""The prompt size, in tokens, at which each band of the report starts."""
_LONGEST_LIFETIMES = {"anthropic": HOUR, "openai": 24 * HOUR}
_EARLIEST_UNIX_TIME = 1e9
_LATEST_UNIX_TIME = 1e11


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A request that used the cache less well than it could have, with the cause and the cost."""

    kind: ClassVar[str]
    request: int
    """The request's index in the trace or the log, counted from 0."""
    previous: int | None
    """The index of the previous request in the same conversation."""
    cause: Cause
    prompt_tokens: int
    reread_tokens: int
    """Tokens that had been sent before, and were not read from the cache."""
    cost: float | None
    """How many more dollars the re-read tokens cost than cached tokens would have."""
    advice: str
    has_fix: bool = True
    """False if `advice` only says that the reader can do nothing to prevent the loss."""
    trial: str | None = None
    call: int | None = None
    """The call's number within `trial`, if the request comes from a run folder."""
    model: str = ""
    log: str | None = None
    time: str | None = None
    detail: str = ""
    """The evidence, where no excerpt shows it."""


@dataclass(frozen=True, kw_only=True)
class Break(Finding):
    """A request that changed what had been sent before, and lost the cache from there on."""

    kind: ClassVar[str] = "break"
    section: RequestSection
    message: int | None
    position: float
    """How far into the prompt the first difference lies, from 0 to 1."""
    before: str
    after: str
    predicted: bool
    """Whether `reread_tokens` comes from the simulator, for want of recorded usage."""


@dataclass(frozen=True, kw_only=True)
class Miss(Finding):
    """A request for which the provider did not serve from its cache what had been sent before."""

    kind: ClassVar[str] = "miss"
    cached_tokens: int
    idle_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class MarkerWarning(Finding):
    """A request whose cache markers keep its history from being cached or read."""

    kind: ClassVar[str] = "warning"
    predicted: bool


@dataclass
class UsageTotals:
    """Running totals of tokens and cost over the calls that report usage."""

    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    """The cost of the calls that have a price. `paid_calls` counts those calls."""
    paid_calls: int = 0
    unpriced: Counter[str] = field(default_factory=Counter)
    """The number of calls to each model whose rates are not known."""

    def count(self, prompt: int, cached: int) -> None:
        """Add one call's prompt tokens and cached tokens to the totals."""
        self.calls += 1
        self.prompt_tokens += prompt
        self.cached_tokens += min(prompt, cached)

    def pay(self, cost: float | None) -> None:
        """Add one call's cost to the total, if the cost is known."""
        if cost is not None:
            self.cost = (self.cost or 0) + cost
            self.paid_calls += 1


@dataclass(frozen=True)
class CauseTotal:
    """The totals of all findings that have the same cause."""

    cause: Cause
    calls: int
    reread_tokens: int
    cost: float | None
    """The cost of the findings that have a price."""
    kind: str


@dataclass(frozen=True)
class FixTotal:
    """The totals of all findings that have the same cause and the same advice."""

    advice: str
    has_fix: bool
    cause: Cause
    calls: int
    cost: float | None


@dataclass(frozen=True)
class PromptSizeBand:
    """The totals of the requests whose prompts fall in one range of sizes."""

    from_tokens: int
    calls: int
    breaks: int
    reread_tokens: int


@dataclass(frozen=True)
class Explanation:
    """Everything that `explain` found in a trace, a run or a set of logs."""

    provider: str
    conversations: int
    sizes: Sequence[int]
    """Each request's prompt, in tokens."""
    findings: list[Finding]
    """The findings, in the order in which their requests were sent."""
    spent: UsageTotals
    models: list[str]
    keys: list[list[str]] | None = None
    """The prefix hashes of each request, if they were asked for."""
    logs: int = 0
    """How many agents' logs were read. Logs do not show whether a request only appends."""
    rewritten_cost: float | None = None
    """For logs, the full price of every token that was sent again, as `spend` reports it."""
    unexplained: Sequence[tuple[str, str]] = ()
    """The log formats and makers with unexplained losses, those with the most first."""

    @cached_property
    def breaks(self) -> list[Break]:
        return [finding for finding in self.findings if isinstance(finding, Break)]

    @cached_property
    def misses(self) -> list[Miss]:
        return [finding for finding in self.findings if isinstance(finding, Miss)]

    @cached_property
    def warnings(self) -> list[MarkerWarning]:
        return [finding for finding in self.findings if isinstance(finding, MarkerWarning)]

    @property
    def calls_with_usage(self) -> int:
        return self.spent.calls

    @property
    def uncached_share(self) -> float | None:
        """The share of prompt tokens not read from the cache, among the calls with usage."""
        sent = self.spent.prompt_tokens
        return (sent - self.spent.cached_tokens) / sent if sent else None

    @property
    def lost_cost(self) -> float | None:
        """The dollars lost over all findings, or None if none of them has a price."""
        return total_cost(self.findings) if self.findings else 0

    @property
    def explained_share(self) -> float | None:
        """The share of the lost dollars whose cause is known."""
        known = [finding for finding in self.findings if finding.cause != Cause.UNKNOWN]
        lost = self.lost_cost
        return (total_cost(known) or 0) / lost if lost else None

    @property
    def requests(self) -> int:
        return len(self.sizes)

    @property
    def appends(self) -> int | None:
        """The number of requests that keep all of the previous request. Retries count too."""
        return None if self.logs else max(0, self.requests - self.conversations - len(self.breaks))

    @property
    def append_share(self) -> float | None:
        """The share of follow-up requests that only append, or None if that is not known."""
        if self.appends is None:
            return None
        follow_ups = self.appends + len(self.breaks)
        return self.appends / follow_ups if follow_ups else None

    @property
    def breaks_per_100_calls(self) -> float | None:
        return 100 * len(self.breaks) / self.requests if self.requests else None

    @cached_property
    def causes(self) -> list[CauseTotal]:
        """The totals for each cause, the most expensive first."""
        grouped: dict[Cause, list[Finding]] = defaultdict(list)
        for finding in self.findings:
            grouped[finding.cause].append(finding)
        return [
            CauseTotal(
                cause=group[0].cause,
                calls=len(group),
                reread_tokens=total_tokens(group),
                cost=total_cost(group),
                kind=group[0].kind,
            )
            for group in sorted(grouped.values(), key=weight, reverse=True)
        ]

    @cached_property
    def fixes(self) -> list[FixTotal]:
        """The totals for each piece of advice, the most expensive first."""
        grouped: dict[tuple[str, bool, Cause], list[Finding]] = defaultdict(list)
        for finding in self.findings:
            grouped[finding.advice, finding.has_fix, finding.cause].append(finding)
        ordered = sorted(grouped.items(), key=lambda item: weight(item[1]), reverse=True)
        return [FixTotal(*key, len(group), total_cost(group)) for key, group in ordered]

    @property
    def depths(self) -> list[PromptSizeBand]:
        """The totals for each band of prompt sizes that has any requests."""
        bands = []
        for low, high in zip(DEPTHS, (*DEPTHS[1:], inf), strict=True):
            in_band = [finding for finding in self.findings if low <= finding.prompt_tokens < high]
            breaks = sum(isinstance(finding, Break) for finding in in_band)
            if calls := sum(low <= size < high for size in self.sizes):
                bands.append(PromptSizeBand(low, calls, breaks, total_tokens(in_band)))
        return bands

    def failing(self, fail_on: Collection[str], allow: Collection[str] = ()) -> list[Finding]:
        """Return the findings whose kind or cause is in `fail_on`, except causes in `allow`."""
        return [
            finding
            for finding in self.findings
            if {finding.kind, finding.cause} & {*fail_on} and finding.cause not in allow
        ]

    def as_json(self) -> dict[str, Any]:
        counts = ("provider", "models", "logs", "requests", "conversations", "appends")
        shares = ("append_share", "breaks_per_100_calls", "calls_with_usage", "uncached_share")
        lists = ("breaks", "misses", "warnings", "causes", "fixes", "depths")
        return {
            "format": FORMAT,
            **{name: getattr(self, name) for name in (*counts, *shares)},
            "cost": self.spent.cost,
            "lost_cost": self.lost_cost,
            "rewritten_cost": self.rewritten_cost,
            "explained_share": self.explained_share,
            "unpriced_models": list(self.spent.unpriced),
            **{name: list(map(asdict, getattr(self, name))) for name in lists},
            **({} if self.keys is None else {"keys": self.keys}),
        }


def without_futile_advice(finding: Finding) -> Finding:
    """Return the finding, with other advice if no lifetime on offer would bridge its pause."""
    if not isinstance(finding, Miss) or finding.cause != Cause.EXPIRY:
        return finding
    if (finding.idle_seconds or 0) <= _LONGEST_LIFETIMES.get(maker(finding.model), inf):
        return finding
    return replace(finding, advice=BEYOND_ANY_LIFETIME, has_fix=False)


def total_cost(findings: Iterable[Finding]) -> float | None:
    """Return the summed cost of the findings, or None if none of them has a price."""
    costs = [finding.cost for finding in findings if finding.cost is not None]
    return sum(costs) if costs else None


def total_tokens(findings: Iterable[Finding]) -> int:
    return sum(finding.reread_tokens for finding in findings)


def weight(findings: Sequence[Finding]) -> tuple[float, int]:
    """Return a key that sorts groups of findings by cost, and then by re-read tokens."""
    return total_cost(findings) or 0, total_tokens(findings)


def timestamp(seconds: float | None) -> str | None:
    """Return a Unix time in ISO format, or None for a time counted from the start of a trace."""
    if seconds is None or not _EARLIEST_UNIX_TIME <= seconds < _LATEST_UNIX_TIME:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
