"""Defines the records of a run folder, format 1. docs/reports.md describes the files."""

from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from outlast.bench.ledger.spot_check import SpotCall, SpotCoverage
from outlast.io.read.numbers import parse_count
from outlast.llm.providers.profile import Provider

FORMAT = 1
REVISION = 3
"""The method's revision, raised when a correction changes the figures for the same input."""

OWN = "own"
"""The provider name of logs that are replayed on their own models, unless all share a profile."""
UNPRICED = "own-unpriced"
"""The name that replaces `OWN` for logs whose models have no known prices."""

Purpose = Literal["step", "reread", "summary", "ping", "compact", "probe", "side", "spot_check"]
"""Why a call was made.

A `step` is a call of the script, and a `reread` fetches a dropped result again. A `summary` is any
call that an arm makes, and a `ping` keeps the cache warm. A `compact` is a compaction that the
script holds, and a `probe` tests what the model recalls. A `side` call is any other that an
agent makes, such as for a title.
A `spot_check` is any call that a simulated trial makes to a real model.
"""
APART: tuple[Purpose, ...] = ("compact", "probe", "spot_check")
"""The purposes of calls that are listed beside a trial's totals, not in them."""
TrialStatus = Literal["completed", "exhausted", "error", "budget"]

Tokens = Annotated[int, BeforeValidator(lambda n: n if type(n) is int else parse_count(n))]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TrialKey(NamedTuple):
    """What identifies a trial within a run."""

    scenario: str
    arm: str
    provider: str
    repeat: int

    def __str__(self) -> str:
        return f"{self.scenario} / {self.arm} / {self.provider} / repeat {self.repeat}"


class StoredRecord(BaseModel):
    """The base of stored models. Unknown keys are ignored, as a later release may add some."""

    model_config = ConfigDict(extra="ignore", defer_build=True)


class TrialRecord(StoredRecord):
    """A stored model that belongs to one trial."""

    scenario: str
    arm: str
    provider: str
    repeat: int
    """The number of the repeat, from 1."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.scenario, self.arm, self.provider, self.repeat)


@dataclass(slots=True)
class TrialFields:
    """The fields of `TrialRecord` in a quarter of the memory, for records that are numerous."""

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
    """The number of the call within its trial, from 1."""
    purpose: Purpose
    status: Literal["ok", "exhausted", "error"]
    sent: bool = True
    """False if the call was held back or refused. A truncated call is exhausted, but was sent."""
    error: str | None = None
    time: NonNegative = 0
    """The time in seconds: on the virtual clock if simulated, and since 1970 if live."""

    prompt_tokens: Tokens | None = None
    cached_tokens: Tokens | None = None
    cache_write_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None
    server_compacted: bool = False
    """Whether the server summarised the history in this call. The counts include that pass."""
    context_tokens: Tokens | None = None
    """The prompt from which the model answered, if the server compacted first."""
    cost: NonNegative | None = None
    input_cost: NonNegative | None = None
    model: str | None = None
    cost_source: Literal["billed", "priced"] | None = None
    work_cost: NonNegative | None = None
    """The cost of the input and the scripted output at the run's prices. Ratios use this cost."""
    prices: dict[str, NonNegative] | None = None
    """The call's own rates, if its time or tier set them apart from the run's. Empty if unknown."""
    budget_cost: NonNegative | None = None
    """The most that the call and its failed attempts could cost, as counted for --max-cost."""
    budget_tokens: Tokens | None = None
    energy_joules: NonNegative | None = None
    latency_ms: NonNegative | None = None
    ttft_ms: NonNegative | None = None
    attempts: int = 1
    resumed: bool = False
    """Whether this is the first call after a resume, when the cache may have gone cold."""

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
    """Where this call broke the cached prefix, if it did: params, tools, system or history."""
    dropped_tokens: Tokens = 0
    rereads: int = 0
    """How many results this `reread` call fetched again, or this inline step had pasted in."""

    # These say what filled the prompt, and let the cost be split by cause. Side calls have none.
    layout: str | None = None
    """The kind and size of each message, by our count. `prompt_layout.py` has the notation."""
    new_tokens: Tokens | None = None
    """At a break, how much of the prompt would have been new without it."""
    refetched_tokens: Tokens = 0
    """The size of the results that were fetched again, and that this call is the first to send."""
    cached_price: NonNegative | None = None
    output_price: NonNegative | None = None
    cache_lifetime: NonNegative | None = None
    """The seconds for which what this call cached can be read, if the profile says."""
    compaction_pass: dict[str, NonNegative] | None = None
    """The part of this call's tokens and `input_cost` that the server's compaction took."""

    # The rest is set on `step` calls only.
    ends_turn: bool = False
    changed: bool = False
    """Whether the arm altered the context for this step."""
    lost: tuple[str, ...] = ()
    """The items that the call needed, and that its prompt lacked."""
    missing: bool | None = None
    """Whether something that the step quotes was dropped. None if the scenario has no `uses`."""
    dropped: tuple[str, ...] | None = None
    """The kinds of text that the arm has dropped or shortened so far in this conversation."""
    dropped_replies_early: bool = False
    """Whether the arm has dropped replies, and not summarised them, while the window had room."""
    wasted_summary: bool = False
    """Whether the arm has paid for a summary that does not stand for what it then removed."""
    forgotten: int = 0
    """How many user messages have been dropped so far, over all of the trial's conversations."""
    summarised: int | None = None
    """How many of those a summary in the prompt stands for. None before revision 3."""
    summary_tokens: Tokens = 0
    """The size of the arm's summaries in the prompt, of those that count."""
    kept: NonNegative | None = None
    stale_copies: int = 0
    """How many file reads in the prompt show a file that has been edited since."""
    reads: int = 0
    repeat_reads: int = 0
    """How many of the step's scripted reads repeat an unchanged file."""
    facts_asked: int = 0
    facts_held: int = 0
    facts_unknown: int = 0
    """How many of the facts asked for could be held only by a simulated summary."""

    recalled: bool | None = None
    """Whether the model's answer matched, on a `probe` call."""
    spot_check: SpotCall | None = None

    def as_dict(self) -> dict[str, Any]:
        fields = dict(zip(_CALL_FIELDS, _call_values(self), strict=True))
        if self.spot_check:
            fields["spot_check"] = asdict(self.spot_check)
        return fields

    def __getstate__(self) -> tuple[Any, ...]:
        # Workers send many records, and pickle's default would repeat every field's name.
        return _call_values(self)

    def __setstate__(self, values: tuple[Any, ...]) -> None:
        CallRecord.__init__(self, **dict(zip(_CALL_FIELDS, values, strict=True)))


_CALL_FIELDS = tuple(CallRecord.__dataclass_fields__)
_call_values = attrgetter(*_CALL_FIELDS)


class TrialStart(TrialRecord):
    """A trial as planned, in run.json."""

    salt: str
    context_limit: int
    arm_digest: str = ""
    """A hash of the arm's source, so that a resume notices a change."""


class AgentInfo(StoredRecord):
    """What a trial found out about the agent that was its arm."""

    version: str | None = None
    opening_tokens: int | None = None
    """The agent's first prompt without the user's message: its system prompt, tools and notes."""
    scenario_opening_tokens: int | None = None
    """The scenario's system prompt and tools, with which other arms open."""


class TrialEnd(TrialRecord):
    """A line of trials.jsonl. A trial without one was interrupted."""

    status: TrialStatus
    message: str | None = None
    lines: int = 0
    """The trial's lines in usage.jsonl, so that a cut file is not read as a cheaper trial."""
    warnings: list[str] = Field(default_factory=list)
    summariser_failed: bool = False
    bound: NonNegative | None = None
    """The proven floor on cost in dollars, output included, for a completed `hindsight` trial."""
    read_prices: bool = False
    """Whether the arm looked at `env.prices`, and so might act otherwise at other prices."""
    spot_coverage: SpotCoverage | None = None
    """What the trial's spot check drew from, if it had one that came to its end."""
    agent: AgentInfo | None = None


class ScenarioInfo(StoredRecord):
    """What run.json records about a scenario."""

    source: str
    """The bundled name or the path, as given."""
    digest: str
    description: str = ""
    tool_style: str = "native"
    turns: int
    """The most turns that a trial plays in this run, after --turns."""
    population: Literal["conversation", "fan-out"] | None = None
    """What each repeat is one of, if it draws its own pauses or its own length."""
    imported: bool = False
    includes_hidden_files: bool = False
    models: dict[str, dict[str, Provider]] = Field(default_factory=dict)
    """The profiles of a log's own models, by provider and then by the scenario's model key."""
    as_logged: list[str] = Field(default_factory=list)
    """The providers on which `models` also have the log's own cache lifetimes and prices."""


class Manifest(StoredRecord):
    """The content of run.json: the settings of a run, and the trials that it planned."""

    format: int = FORMAT
    revision: int = 1
    """The `REVISION` of the method that made the run's figures."""
    created: str
    """The start of the run, in ISO 8601 and UTC. Public prices are looked up as of this time."""
    versions: dict[str, str] = Field(default_factory=dict)
    live: bool = False
    settings: dict[str, Any] = Field(default_factory=dict)
    """The options of `outlast run`, by their Python names: baseline, seed, turns, replies..."""
    scenarios: dict[str, ScenarioInfo]
    providers: dict[str, Provider]
    """The resolved profiles, with prices. The values of extra headers are left out."""
    spot_check_models: dict[str, Provider] = Field(default_factory=dict)
    """The real models that a spot check asks. `providers` are then only simulated."""
    trials: list[TrialStart]

    @property
    def endpoints(self) -> dict[str, Provider]:
        """The profiles to which the run sends its calls, if it sends any."""
        return self.spot_check_models if self.settings.get("spot_check") else self.providers

    def spot_check_model_for(self, provider: str) -> Provider:
        """Return the real model of a provider's trials. Logs on their own models share the one."""
        models = self.spot_check_models
        return models.get(provider) or next(iter(models.values()))

    def with_endpoints(self, endpoints: dict[str, Provider]) -> Self:
        field = "spot_check_models" if self.settings.get("spot_check") else "providers"
        return self.model_copy(update={field: endpoints})

    @model_validator(mode="after")
    def _describes_its_trials(self) -> Self:
        for trial in self.trials:
            if trial.scenario not in self.scenarios or trial.provider not in self.providers:
                raise ValueError(f"the trial {trial.key} is not described. Restore the file")
        if self.settings.get("spot_check") and not self.spot_check_models:
            raise ValueError("the model of its spot check is not described. Restore the file")
        return self
