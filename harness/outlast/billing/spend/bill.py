"""Defines the bill: the totals of a set of logs, by session, project, model, day and agent."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from outlast.billing.spend.contents import KINDS, ItemName
from outlast.billing.spend.items import ItemCost
from outlast.logs.sessions.charges import CostByCharge
from outlast.logs.sessions.discovery import SkippedFile


@dataclass(slots=True)
class UsageTally:
    """The totals of a group of calls. The costs leave out calls that have no price.

    The field names are keys in the JSON and CSV output.
    """

    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    input_cost: float = 0
    cost: float = 0
    unpriced_calls: int = 0
    estimated_output_calls: int = 0

    def add(self, other: "UsageTally") -> None:
        """Adds another group's totals to these."""
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


@dataclass(slots=True)
class Session:
    """One session of an agent with its totals, which may come from several log files."""

    session: str
    agent: str
    project: str
    title: str
    path: str
    started: float | None = None
    model: str = ""
    """The model that cost the most."""
    tally: UsageTally = field(default_factory=UsageTally)


@dataclass(slots=True)
class SessionActivity:
    """What happened in one session, for --split to compare."""

    user_messages: int = 0
    steps: int = 0
    compactions: int = 0
    calls_after_split: int = 0
    cost_at_split: float = 0
    """What the session would have cost at the prices of the split's date."""
    calls_by_model: Counter[str] = field(default_factory=Counter)


@dataclass
class Bill:
    """The totals of all logs, their breakdowns, and counts of what was left out."""

    total: UsageTally = field(default_factory=UsageTally)
    by_charge: CostByCharge = field(default_factory=CostByCharge)
    estimated_compactions: UsageTally = field(default_factory=UsageTally)
    """The number and cost of the compactions that no log records. `total.cost` includes it."""
    by_content: dict[str, float] = field(default_factory=lambda: dict.fromkeys(KINDS, 0.0))
    sessions: dict[tuple[str, str], Session] = field(default_factory=dict)
    """The key is the log's format and the session's id."""
    items: defaultdict[ItemName, ItemCost] = field(default_factory=lambda: defaultdict(ItemCost))
    """The cost of each tool or each file, if either was asked for."""
    split: float | None = None
    activity: defaultdict[tuple[str, str], SessionActivity] = field(
        default_factory=lambda: defaultdict(SessionActivity)
    )
    """What happened in each of `sessions`, if there is a time to `split` at."""
    groups: defaultdict[str, defaultdict[str, UsageTally]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(UsageTally))
    )
    """The totals by "project", "model", "day" and "agent", as in `groups["model"][name]`."""
    recorded: Counter[str] = field(default_factory=Counter)
    """For each model without a price, the number of calls counted at the log's own cost."""
    premiums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The dollars that were paid above standard prices, by service tier or `REGIONAL`."""
    assumed_tiers: set[str] = field(default_factory=set)
    """The tiers that are priced as they were asked for, since a log does not say what it got."""
    copies: int = 0
    """The number of calls left out because another log holds them too."""
    undated: int = 0
    """The number of calls left out because a period was asked for and they have no time."""
    without_usage: int = 0
    from_totals: int = 0
    """The number of calls whose usage is a share of a session's total."""
    unlogged_tokens: int = 0
    """Prompt tokens in the agents' own totals that no logged call accounts for."""
    skipped: list[SkippedFile] = field(default_factory=list)

    def charges(self) -> dict[str, float]:
        """Returns the total cost by charge. The estimate is listed only if there is one."""
        estimate = self.estimated_compactions.cost
        return self.by_charge._asdict() | ({"estimated_compactions": estimate} if estimate else {})
