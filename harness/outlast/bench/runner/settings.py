"""Defines the options of a run, and rejects combinations that cannot work."""

from dataclasses import dataclass
from typing import Literal

from outlast.errors import InputError
from outlast.io.read.assignments import parse_assignments


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of a run, by their Python names. A run's manifest stores them."""

    scenarios: tuple[str, ...] = ()
    arms: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    from_python: tuple[str, ...] = ()
    """The scenarios and arms that were given as objects, and so are stored by name alone."""
    baseline: str | None = None
    min_kept: float | None = None
    max_missing: float | None = None
    set: tuple[str, ...] = ()
    """NAME=VALUE for each of the scenarios' parameters, and each single price, that --set gave."""
    turns: int | None = None
    context_limit: int | None = None
    repeats: int = 1
    seed: int = 0
    price: str | None = None
    prices: str | None = None
    ideal_cache: bool = False

    live: bool = False
    base_url: str | None = None
    api_key_env: str | None = None
    model: str | None = None
    api: str | None = None
    stream: bool = True
    replies: Literal["script", "live"] = "script"
    real_time: bool = False
    probe: bool = False
    spot_check: int | None = None
    allow_outside_files: bool = False

    max_cost: float | None = None
    token_budget: int | None = None
    retries: int = 6
    timeout: float = 600
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise InputError(
                "--timeout: this leaves no time for a reply. Give a longer time, such as 5m."
            )
        if self.price and self.prices:
            raise InputError("--price would replace every rate of --prices. Remove one.")
        if self.probe and not self.is_live:
            raise InputError("--probe needs a real model. Add --live or --base-url.")
        if self.spot_check and not self.is_live:
            raise InputError("--spot-check needs a real model. Add --live or --base-url.")
        if self.spot_check and (self.probe or self.real_time or self.replies == "live"):
            raise InputError(
                "--spot-check simulates the run, while --probe, --real-time and --replies live "
                "need a fully live run. Use them in a separate run."
            )
        if self.scheduler and self.is_live:
            raise InputError("--scheduler is for simulated trials. Remove it, or use --jobs.")
        if self.scheduler and (self.max_cost is not None or self.token_budget is not None):
            raise InputError(
                "--scheduler cannot share a budget between workers. Remove either --scheduler or "
                "the cap on cost or tokens."
            )

    def turns_of(self, scripted: int) -> int:
        """Return how many turns to play of a scenario that has `scripted` turns."""
        return min(scripted, self.turns or scripted)

    @property
    def params(self) -> dict[str, str]:
        """The values of `set`, by name."""
        return parse_assignments(self.set)

    @property
    def is_live(self) -> bool:
        """Whether the run sends any call to a real endpoint."""
        return self.live or self.base_url is not None

    @property
    def plays_live(self) -> bool:
        """Whether the script's own calls go to a real endpoint. A spot check simulates them."""
        return self.is_live and not self.spot_check


# These change how a run proceeds and not what it sends, so a resume may set them anew.
ADJUSTABLE = frozenset(
    {
        "max_cost",
        "token_budget",
        "retries",
        "timeout",
        "allow_outside_files",
        "jobs",
        "scheduler",
        "baseline",
        "min_kept",
        "max_missing",
    }
)
