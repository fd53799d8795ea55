"""What `explain` finds. The fields are the keys of its JSON."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.llm.prompt.difference import RequestSection

FORMAT = 1
DEPTHS = (0, 8_000, 32_000, 128_000)
"""Where each band of prompt sizes starts."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: ClassVar[str]
    request: int
    """From 0, within the trace or the log."""
    previous: int | None
    """The request that it follows in its conversation."""
    cause: Cause
    prompt_tokens: int
    reread_tokens: int
    """Tokens that had been sent before, and were not read from the cache."""
    cost: float | None
    """What they cost beyond the price of cached tokens."""
    advice: str
    trial: str | None = None
    call: int | None = None
    """With `trial`, its place in a run folder."""
    model: str = ""
    log: str | None = None
    time: str | None = None
    detail: str = ""
    """The evidence, where no excerpt shows it."""


@dataclass(frozen=True, kw_only=True)
class Break(Finding):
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
    kind: ClassVar[str] = "miss"
    cached_tokens: int
    idle_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class MarkerWarning(Finding):
    kind: ClassVar[str] = "warning"
    predicted: bool


@dataclass
class UsageTotals:
    """What the calls with usage came to."""

    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    """Of those that have a price."""
    paid_calls: int = 0
    unpriced: Counter[str] = field(default_factory=Counter)
    """The calls of each model whose rates are not known."""

    def count(self, prompt: int, cached: int) -> None:
        self.calls += 1
        self.prompt_tokens += prompt
        self.cached_tokens += min(prompt, cached)

    def pay(self, cost: float | None) -> None:
        if cost is not None:
            self.cost, self.paid_calls = (self.cost or 0) + cost, self.paid_calls + 1


@dataclass(frozen=True)
class CauseTotal:
    cause: Cause
    calls: int
    reread_tokens: int
    cost: float | None
    """Of those that have a price."""
    kind: str


@dataclass(frozen=True)
class PromptSizeBand:
    from_tokens: int
    calls: int
    breaks: int
    reread_tokens: int


@dataclass(frozen=True)
class Explanation:
    provider: str
    conversations: int
    sizes: Sequence[int]
    """Each request's prompt, in tokens."""
    findings: list[Finding]
    """In the order sent."""
    spent: UsageTotals
    models: list[str]
    keys: list[list[str]] | None = None
    logs: int = 0
    """How many agents' logs it was read from. They do not show whether a request only appends."""
    rewritten_cost: float | None = None
    """Of logs: the full price of every token that was sent again, as `spend` gives it."""
    unexplained: Sequence[tuple[str, str]] = ()
    """The format and the model's family of logs that leave losses unexplained, the most first."""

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
        """Of the prompt tokens of the calls with usage."""
        sent = self.spent.prompt_tokens
        return (sent - self.spent.cached_tokens) / sent if sent else None

    @property
    def lost_cost(self) -> float | None:
        return total_cost(self.findings) if self.findings else 0

    @property
    def explained_share(self) -> float | None:
        """Of the dollars lost, those that have a cause."""
        known = [finding for finding in self.findings if finding.cause != Cause.UNKNOWN]
        return (total_cost(known) or 0) / lost if (lost := self.lost_cost) else None

    @property
    def requests(self) -> int:
        return len(self.sizes)

    @property
    def appends(self) -> int | None:
        """Requests that keep all that the one before them sent. A retry does."""
        return None if self.logs else max(0, self.requests - self.conversations - len(self.breaks))

    @property
    def append_share(self) -> float | None:
        if self.appends is None or not (follow_ups := self.appends + len(self.breaks)):
            return None
        return self.appends / follow_ups

    @property
    def breaks_per_100_calls(self) -> float | None:
        return 100 * len(self.breaks) / self.requests if self.requests else None

    @cached_property
    def causes(self) -> list[CauseTotal]:
        """The dearest first."""
        grouped: dict[Cause, list[Finding]] = defaultdict(list)
        for finding in self.findings:
            grouped[finding.cause].append(finding)
        return [
            CauseTotal(each[0].cause, len(each), total_tokens(each), total_cost(each), each[0].kind)
            for each in sorted(grouped.values(), key=weight, reverse=True)
        ]

    @property
    def depths(self) -> list[PromptSizeBand]:
        bands = []
        for low, high in zip(DEPTHS, (*DEPTHS[1:], float("inf")), strict=True):
            found = [f for f in self.findings if low <= f.prompt_tokens < high]
            breaks = sum(isinstance(finding, Break) for finding in found)
            if calls := sum(low <= size < high for size in self.sizes):
                bands.append(PromptSizeBand(low, calls, breaks, total_tokens(found)))
        return bands

    def failing(self, fail_on: Collection[str], allow: Collection[str] = ()) -> list[Finding]:
        """Those that `fail_on` names, by kind or by cause, and `allow` does not."""
        return [
            finding
            for finding in self.findings
            if {finding.kind, finding.cause} & {*fail_on} and finding.cause not in allow
        ]

    def as_json(self) -> dict[str, Any]:
        counts = ("provider", "models", "logs", "requests", "conversations", "appends")
        shares = ("append_share", "breaks_per_100_calls", "calls_with_usage", "uncached_share")
        lists = ("breaks", "misses", "warnings", "causes", "depths")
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


def total_cost(findings: Iterable[Finding]) -> float | None:
    costs = [finding.cost for finding in findings if finding.cost is not None]
    return sum(costs) if costs else None


def total_tokens(findings: Iterable[Finding]) -> int:
    return sum(finding.reread_tokens for finding in findings)


def weight(findings: Sequence[Finding]) -> tuple[float, int]:
    return total_cost(findings) or 0, total_tokens(findings)


def timestamp(seconds: float | None) -> str | None:
    """None for a time that is only counted from the start of a trace."""
    if seconds is None or not 1e9 <= seconds < 1e11:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
