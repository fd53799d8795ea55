"""What `explain` finds. The fields are the keys of its JSON."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from outlast.diagnosis.causes.catalogue import Cause
from outlast.wire.difference import Section

FORMAT = 1
DEPTHS = (0, 8_000, 32_000, 128_000)
"""Where each band of prompt sizes starts."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    request: int
    """From 0, within the trace."""
    previous: int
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


@dataclass(frozen=True, kw_only=True)
class Break(Finding):
    section: Section
    message: int | None
    position: float
    """How far into the prompt the first difference lies, from 0 to 1."""
    before: str
    after: str
    predicted: bool
    """Whether `reread_tokens` comes from the simulator, for want of recorded usage."""


@dataclass(frozen=True, kw_only=True)
class Miss(Finding):
    cached_tokens: int
    idle_seconds: float | None


@dataclass(frozen=True)
class CauseTotal:
    cause: Cause
    calls: int
    reread_tokens: int
    cost: float | None


@dataclass(frozen=True)
class Depth:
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
    breaks: list[Break]
    misses: list[Miss]
    calls_with_usage: int
    uncached_share: float | None
    """Of the prompt tokens of the calls with usage."""
    keys: list[list[str]] | None = None

    @property
    def requests(self) -> int:
        return len(self.sizes)

    @property
    def appends(self) -> int:
        """Requests that keep all that the one before them sent. A retry does."""
        return max(0, self.requests - self.conversations - len(self.breaks))

    @property
    def append_share(self) -> float | None:
        follow_ups = self.appends + len(self.breaks)
        return self.appends / follow_ups if follow_ups else None

    @property
    def breaks_per_100_calls(self) -> float | None:
        return 100 * len(self.breaks) / self.requests if self.requests else None

    @property
    def findings(self) -> list[Finding]:
        return sorted([*self.breaks, *self.misses], key=lambda finding: finding.request)

    @property
    def causes(self) -> list[CauseTotal]:
        """The dearest first."""
        grouped: dict[Cause, list[Finding]] = defaultdict(list)
        for finding in self.findings:
            grouped[finding.cause].append(finding)
        totals = [
            CauseTotal(cause, len(found), sum(f.reread_tokens for f in found), _total_cost(found))
            for cause, found in grouped.items()
        ]
        return sorted(totals, key=lambda total: (-(total.cost or 0), -total.reread_tokens))

    @property
    def depths(self) -> list[Depth]:
        bands = []
        for low, high in zip(DEPTHS, (*DEPTHS[1:], float("inf")), strict=True):
            found = [f for f in self.findings if low <= f.prompt_tokens < high]
            breaks = sum(isinstance(finding, Break) for finding in found)
            if calls := sum(low <= size < high for size in self.sizes):
                bands.append(Depth(low, calls, breaks, sum(f.reread_tokens for f in found)))
        return bands

    def failing(self, fail_on: Collection[str], allow: Collection[str] = ()) -> list[Finding]:
        """Those that `fail_on` names, as `break`, `miss` or a cause, and `allow` does not."""
        return [
            finding
            for finding in self.findings
            if {"break" if isinstance(finding, Break) else "miss", finding.cause} & {*fail_on}
            and finding.cause not in allow
        ]

    def as_json(self) -> dict[str, Any]:
        counts = ("provider", "requests", "conversations", "appends", "append_share")
        shares = ("breaks_per_100_calls", "calls_with_usage", "uncached_share")
        lists = ("breaks", "misses", "causes", "depths")
        return {
            "format": FORMAT,
            **{name: getattr(self, name) for name in (*counts, *shares)},
            **{name: list(map(asdict, getattr(self, name))) for name in lists},
            **({} if self.keys is None else {"keys": self.keys}),
        }


def _total_cost(findings: list[Finding]) -> float | None:
    costs = [finding.cost for finding in findings if finding.cost is not None]
    return sum(costs) if len(costs) == len(findings) else None
