"""The records of a run folder, format 1. docs/reports.md describes the files."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from outlast.io.read.numbers import parse_count
from outlast.llm.providers.profile import Provider

FORMAT = 1
REVISION = 2
"""Of the method: raised when a correction changes the figures that the same input gives."""

OWN, UNPRICED = "own", "own-unpriced"
"""The provider of logs that are replayed on their own models, unless all share a profile."""

Purpose = Literal["step", "reread", "summary", "ping", "compact", "probe"]
"""`summary` is any call that an arm makes. A `ping` keeps its cache warm. `compact` is scripted."""
APART: tuple[Purpose, ...] = ("compact", "probe")
"""Calls that are listed beside a trial's totals, not in them."""
TrialStatus = Literal["completed", "exhausted", "error", "budget"]

Tokens = Annotated[int, BeforeValidator(lambda n: n if type(n) is int else parse_count(n))]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TrialKey(NamedTuple):
    scenario: str
    arm: str
    provider: str
    repeat: int

    def __str__(self) -> str:
        return f"{self.scenario} / {self.arm} / {self.provider} / repeat {self.repeat}"


class StoredRecord(BaseModel):
    # Lenient, unlike what users write: a later release of the same format may add fields.
    model_config = ConfigDict(extra="ignore", defer_build=True)


class TrialRecord(StoredRecord):
    scenario: str
    arm: str
    provider: str
    repeat: int
    """From 1."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.scenario, self.arm, self.provider, self.repeat)


@dataclass(slots=True)
class TrialFields:
    """The same for what a long run holds many of: a pydantic model is four times the size."""

    scenario: str
    arm: str
    provider: str
    repeat: int

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.scenario, self.arm, self.provider, self.repeat)


@dataclass(slots=True, kw_only=True)
class CallRecord(TrialFields):
    """A line of usage.jsonl. A call that was held back or refused has no usage and no cost."""

    conversation: str
    turn: int
    step: int
    call: int
    """From 1, within the trial."""
    purpose: Purpose
    status: Literal["ok", "exhausted", "error"]
    sent: bool = True
    """False if it was held back or refused. A truncated call is exhausted, but sent and paid."""
    error: str | None = None
    time: NonNegative = 0
    """Seconds: on the virtual clock if simulated, since 1970 if live."""

    prompt_tokens: Tokens | None = None
    cached_tokens: Tokens | None = None
    cache_write_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None
    cost: NonNegative | None = None
    input_cost: NonNegative | None = None
    model: str | None = None
    cost_source: Literal["billed", "priced"] | None = None
    work_cost: NonNegative | None = None
    """Input cost plus scripted output, at the run's prices: what ratios between arms use."""
    prices: dict[str, NonNegative] | None = None
    """The call's own rates, if its time or tier set them apart from the run's. Empty if unknown."""
    budget_cost: NonNegative | None = None
    """What was counted against --max-cost: the most that it and its failed attempts could cost."""
    budget_tokens: Tokens | None = None
    energy_joules: NonNegative | None = None
    latency_ms: NonNegative | None = None
    ttft_ms: NonNegative | None = None
    attempts: int = 1
    resumed: bool = False
    """The first call after a resume. Its cache may have gone cold."""

    local_tokens: Tokens = 0
    """Our own count of the prompt, which is also the prediction for `prompt_tokens`."""
    scripted_output_tokens: Tokens = 0
    reusable_tokens: Tokens | None = None
    predicted_cached_tokens: Tokens | None = None
    modelled_ttft_ms: NonNegative | None = None
    recorded_prompt_tokens: Tokens | None = None
    """What an imported log recorded for this step, whatever the arm."""
    recorded_cached_tokens: Tokens | None = None
    recorded_cache_write_tokens: Tokens | None = None
    recorded_output_tokens: Tokens | None = None
    recorded_input_cost: NonNegative | None = None
    recorded_cost: NonNegative | None = None
    miss_from_log: bool = False

    system_prompt_hash: str = ""
    tool_manifest_hash: str = ""
    history_hash: str = ""
    prefix_hash: str = ""
    break_section: str | None = None
    """Set if this call is a break: params, tools, system or history."""
    dropped_tokens: Tokens = 0
    rereads: int = 0
    """Results fetched again: by this `reread` call, or pasted into this inline step."""

    # The rest is set on `step` calls only.
    ends_turn: bool = False
    changed: bool = False
    """Whether the arm altered the context for this step."""
    lost: tuple[str, ...] = ()
    """What the call needed and went out without."""
    missing: bool | None = None
    """Whether something that it quotes had been dropped. None if the scenario has no `uses`."""
    dropped: tuple[str, ...] | None = None
    """The kinds of text that the arm has dropped or shortened so far in this conversation."""
    dropped_replies_early: bool = False
    """Whether it has dropped replies while the window had room."""
    forgotten: int = 0
    """User messages gone so far, over all of the trial's conversations."""
    kept: NonNegative | None = None
    stale_copies: int = 0
    """Reads in the prompt of files that have been edited since."""
    reads: int = 0
    repeat_reads: int = 0
    """Those of the step's scripted reads that repeat an unchanged file."""
    facts_asked: int = 0
    facts_held: int = 0
    facts_unknown: int = 0
    """Asked facts that only a simulated summary could hold."""

    recalled: bool | None = None
    """On a `probe` call: whether the model's answer matched."""

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(_CALL_FIELDS, _call_values(self), strict=True))

    def __getstate__(self) -> tuple[Any, ...]:
        return _call_values(self)  # a worker sends many, and pickle's own way names every field

    def __setstate__(self, values: tuple[Any, ...]) -> None:
        CallRecord.__init__(self, **dict(zip(_CALL_FIELDS, values, strict=True)))


_CALL_FIELDS = tuple(CallRecord.__dataclass_fields__)
_call_values = attrgetter(*_CALL_FIELDS)


class TrialStart(TrialRecord):
    """A trial as planned, in run.json."""

    salt: str
    context_limit: int
    arm_digest: str = ""
    """Of the arm's source, so that a resume notices a change."""


class TrialEnd(TrialRecord):
    """A line of trials.jsonl. A trial without one was interrupted."""

    status: TrialStatus
    message: str | None = None
    lines: int = 0
    """How many it has in usage.jsonl, so that a file cut short is not read as a cheaper trial."""
    warnings: list[str] = Field(default_factory=list)
    summariser_failed: bool = False
    bound: NonNegative | None = None
    """Of a completed `hindsight` trial: the proven floor in dollars, output included."""
    read_prices: bool = False
    """Whether the arm looked at `env.prices`, and so might act otherwise at other prices."""


class ScenarioInfo(StoredRecord):
    source: str
    """The bundled name or the path, as given."""
    digest: str
    description: str = ""
    tool_style: str = "native"
    turns: int
    """Of this run, after --turns."""
    imported: bool = False
    includes_hidden_files: bool = False
    models: dict[str, dict[str, Provider]] = Field(default_factory=dict)
    """For each provider on which a log kept its own models: those, by the scenario's keys."""
    as_logged: list[str] = Field(default_factory=list)
    """The providers on which those have the log's own lifetimes and prices too."""


class Manifest(StoredRecord):
    """run.json."""

    format: int = FORMAT
    revision: int = 1
    """Of the method that made its figures."""
    created: str
    """ISO 8601, UTC. Public prices are looked up as of this time."""
    versions: dict[str, str] = Field(default_factory=dict)
    live: bool = False
    settings: dict[str, Any] = Field(default_factory=dict)
    """The options of `outlast run`, by their Python names: baseline, seed, turns, replies..."""
    scenarios: dict[str, ScenarioInfo]
    providers: dict[str, Provider]
    """Resolved, prices included. The values of extra headers are left out."""
    trials: list[TrialStart]

    @model_validator(mode="after")
    def _describes_its_trials(self) -> Self:
        for trial in self.trials:
            if trial.scenario not in self.scenarios or trial.provider not in self.providers:
                raise ValueError(f"the trial {trial.key} is not described. Restore the file")
        return self
