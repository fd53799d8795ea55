"""Defines the scenario format. The docstrings here are the descriptions in the JSON Schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from outlast.bench.scenario.ranges import Pause, Repeat, Size
from outlast.io.read import limits
from outlast.io.read.models import Amount, Count, Json, JsonObject, Positive, StrictModel, String
from outlast.llm.prompt.counting import TokenModel
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import CacheRule

FORMAT = 1


def _as_list(value: Any) -> Any:
    """Let a single value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[
    tuple[String, ...], BeforeValidator(_as_list, json_schema_input_type=String | list[String])
]


Uses = Annotated[
    tuple[Annotated[Names, Field(min_length=1)], ...],
    BeforeValidator(_as_list, json_schema_input_type=String | list[String | list[String]]),
]


class TextSource(StrictModel):
    """Text: a string, a file's contents, or generated."""

    text: String | None = None
    file: String | None = None
    """A path, relative to the scenario."""
    tokens: Size | None = None
    """Seeded text of exactly this many tokens; or a range, such as 200-400."""
    seed: Count | None = None
    """Generated texts with the same seed and size are the same text."""
    per: Literal["lane", "copy"] | None = None
    """In a fan-out's system prompt, generates the text afresh for each lane or each copy."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.text, self.file, self.tokens)) != 1:
            raise ValueError("a text is one of a string, {file: PATH} or {tokens: N}. Give one")
        if self.tokens is None and (self.seed is not None or self.per):
            raise ValueError("`seed` and `per` apply to {tokens: N} only. Remove them")
        return self


def _as_text_source(value: Any) -> Any:
    """Let a plain string stand for {text: ...}."""
    if value is None:
        raise ValueError('this is empty. Write some text; "null" and "" need their quotes')
    if isinstance(value, list):
        raise ValueError("this is a list. Put quotes around text that starts with '['")
    return {"text": value} if isinstance(value, str) else value


Text = Annotated[
    TextSource, BeforeValidator(_as_text_source, json_schema_input_type=String | TextSource)
]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(_as_list, json_schema_input_type=Text | list[Text])
]


class ToolDefinition(StrictModel):
    """A tool definition."""

    name: String
    description: Text | None = None
    parameters: JsonObject | None = None
    """A JSON Schema."""


class Fact(StrictModel):
    """Something to plant early and ask for later."""

    statement: String
    question: String
    answer: String
    """A probe counts as recalled if the model replies with exactly this."""

    @model_validator(mode="after")
    def _states_its_answer(self) -> Self:
        if not self.answer or self.answer not in self.statement:
            raise ValueError(
                f"the statement does not hold the answer {self.answer!r}. Add the answer to it"
            )
        return self


class Recorded(StrictModel):
    """What a real log recorded for a call."""

    prompt_tokens: Count | None = None
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    output_tokens: Count | None = None
    input_cost: Amount | None = None
    cost: Amount | None = None
    """In dollars, as `outlast spend` gives them."""


class Model(StrictModel):
    """A model of a log, as it was served there."""

    name: String
    provider: String = "generic"
    """The bundled profile that says how requests are written. Its address is never used."""
    context_limit: Positive | None = None
    prices: Prices | None = None
    cache: CacheRule = Field(default_factory=CacheRule)


class Compaction(StrictModel):
    """The user has the history replaced by a summary."""

    summary: Texts = ()
    """A text, or several, joined by blank lines. Default: 1,000 generated tokens."""
    keep_steps: Count = 0
    """How many of the newest steps stay after the summary."""
    at_tokens: Positive | None = None
    """The prompt size at which the agent compacted automatically.

    An arm that has made room gets this compaction only once its own prompt is as large.
    """
    inherited: bool = False
    """The summary is history from before the log began, so no call writes it."""


def _parse_switch(value: Any) -> Any:
    """Turn words such as "yes" and "off" into booleans, and leave any other value alone."""
    word = value.lower() if isinstance(value, str) else ""
    if word in ("true", "yes", "on"):
        return True
    if word in ("false", "no", "off"):
        return False
    return value


def _parse_compaction(value: Any) -> Any:
    """Read `compact: true` as a compaction with the defaults, and `false` as none."""
    value = _parse_switch(value)
    if isinstance(value, bool):
        return {} if value else None
    return value


class Events(StrictModel):
    """What may happen before a turn or a step."""

    idle: Pause = 0
    """The pause before the turn or step, or a range such as 30s-5m, which is drawn at each use.

    Live runs wait only with --real-time.
    """
    restart: bool = False
    """The agent restarts from its saved context, so the arm loses its own state."""
    compact: Annotated[
        Compaction | None,
        BeforeValidator(_parse_compaction, json_schema_input_type=bool | Compaction),
    ] = None
    add_tools: tuple[ToolDefinition, ...] = ()
    """More tools from here on, as when an MCP server connects."""
    model: String | None = None
    """Which of `models` answers from here on. Default: the first, or a sub-agent's parent's."""
    scale: Annotated[float, Field(ge=0.01, le=100)] | None = None
    """From here on, the provider counts this many prompt tokens for each of ours."""
    found_cached: Count | None = None
    """The next call finds exactly this many tokens cached, from another session."""
    cache_miss: Count | None = None
    """The next call finds no more than this many tokens cached, whatever the arm."""


class Action(StrictModel):
    """One thing that the agent does with a tool."""

    id: String | None = None
    """A name by which a later `uses` refers to this action."""
    read: Names = ()
    """Files to read, as parallel calls."""
    lines: String | None = None
    """The part that is read, such as 10-80. With `output`, any label for the part."""
    edit: Names = ()
    """The file, or files, that one call changes."""
    change: Text | None = None
    run: String | None = None
    """A shell command. It is never executed."""
    tool: String | None = None
    """Any other tool. Beside `read`, `edit` or `run`: the tool that does it."""
    arguments: Json = None
    """For `tool`: a JSON object, a string that is sent as it is, or {tokens: N}."""
    output: Text | None = None
    """The result. Beside `read`, it stands in for the file's text."""
    plant: Names = ()
    """Facts to bury in the output."""
    depth: Annotated[float, Field(ge=0, le=1)] | None = None
    """How far into the output the facts go, from 0 to 1. Default: seeded, from 0.2 to 0.8."""


class Step(Action, Events):
    """One call to the model, and what it does. A step that only holds events makes no call."""

    parallel: tuple[Action, ...] = ()
    """Several actions from the one call."""
    agent: "Agent | None" = None
    say: Text | None = None
    """Text beside the call."""
    reasoning: Text | None = None
    uses: Uses = ()
    """The `id` of each result that the call quotes.

    An entry may be a list, which adds other places that would do as well: another result, or
    ID.arguments, ID.reply or ID.reasoning.
    """
    recorded: Recorded | None = None

    @property
    def actions(self) -> tuple[Action, ...]:
        """The step's own action, or else its parallel ones."""
        is_action = self.read or self.edit or self.run is not None or self.tool
        return (self,) if is_action else self.parallel

    @property
    def makes_call(self) -> bool:
        """Whether this conversation calls the model here. A side conversation does not count."""
        return bool(self.actions or (self.agent and not self.agent.turns))


class Agent(StrictModel):
    """A sub-agent. It has a context and an arm of its own; its reply is the tool's result."""

    name: String = "agent"
    system: Texts | None = None
    """The sub-agent's system prompt. Default: the scenario's."""
    tools: tuple[ToolDefinition, ...] | None = None
    """The sub-agent's tools. Default: its parent's."""
    task: Text | None = None
    steps: tuple[Step, ...] = ()
    reply: Text | None = None
    turns: tuple["Turn", ...] = ()
    """Replaces `task`, `steps` and `reply` by a side conversation, which the parent never sees."""

    @model_validator(mode="after")
    def _task_or_turns(self) -> Self:
        if self.turns:
            is_valid = not (self.task or self.steps or self.reply)
        else:
            is_valid = bool(self.task and self.reply)
        if not is_valid:
            raise ValueError(
                "an agent has `task` and `reply`, or else `turns`. Give one or the other"
            )
        return self


class Turn(Events):
    """A user message and all that follows, or a group of `turns`."""

    repeat: Repeat = 1
    """How often the turn or group is played, or a range such as 3-8."""
    turns: tuple["Turn", ...] = ()
    pick: dict[str, Names] = Field(default_factory=dict)
    """Seeded choices, made anew for each repeat. {file: [a.py, b.py]} defines {{file}}."""
    user: Texts = ()
    """One message, or a list of several in a row."""
    injected: Texts = ()
    """Messages that the agent's own code sends before the user's. None counts as `forgotten`."""
    reminder: Text | None = None
    plant: Names = ()
    """Facts to add to the user's message."""
    ask: Names = ()
    """Facts that the reply depends on."""
    needs: Names = ()
    """Files that the reply depends on."""
    uses: Uses = ()
    """Results that the reply quotes, as for a step."""
    id: String | None = None
    """A name for the reply."""
    steps: tuple[Step, ...] = ()
    reply: Text | None = None
    reasoning: Text | None = None
    """The reasoning that comes before the reply."""
    reply_idle: Pause = 0
    """The pause before the call that replies."""
    before_reply: Events | None = None
    """Any other events before the call that replies."""
    recorded: Recorded | None = None
    """What a log recorded for the call that replies."""
    interrupted: bool = False
    """The turn ends after its last step, with no reply."""


class FanOut(StrictModel):
    """Play the turns in lanes × copies separate conversations that share one cache."""

    lanes: Positive = 1
    copies: Positive = 1
    concurrency: Annotated[Positive, Field(le=256)] = 1
    """How many conversations run at once."""
    warm_up: bool = False
    """A lane's other copies wait until its first has been answered."""


class Scenario(StrictModel):
    """A script of what the user says and what the agent does."""

    format: Count = FORMAT
    name: String = ""
    """The name in reports. Default: the file's stem."""
    description: String = ""
    params: dict[str, String] = Field(default_factory=dict)
    """Defaults that --set and --vary replace. {pause: 2m} defines "{{pause}}", for any value."""
    context_limit: Positive | None = None
    arms: Names = ()
    """What runs when no --arm is given. Installed arms only, never files."""
    tool_style: Literal["native", "inline"] = "native"
    system: Texts = ()
    """A text, or a list of sections, which are joined by blank lines."""
    shared_prompt: bool = False
    """Other users keep the tools and the system prompt's unchanging start cached, in simulation."""
    paths: dict[str, String] = Field(default_factory=dict)
    """Long paths by name. {out: /srv/lane-{{lane}}} defines {{out}}."""
    tools: tuple[ToolDefinition, ...] = ()
    """Tool definitions. A tool that the steps use without a definition gets a short one."""
    files: dict[str, Text] = Field(default_factory=dict)
    facts: dict[str, Fact] = Field(default_factory=dict)
    fan_out: FanOut | None = None
    send_reasoning: Annotated[Literal[True, False, "turn"], BeforeValidator(_parse_switch)] = True
    """Whether reasoning, always billed as output, is sent back; `turn` is until the turn ends."""
    refetch_tokens: Annotated[Count, Field(le=limits.TEXT_TOKENS)] = 0
    """The fewest tokens that a call writes to fetch something again, reasoning included."""
    imported_from: String | None = None
    """The format of the log that this was made from."""
    models: dict[str, Model] = Field(default_factory=dict)
    """The models that a simulation uses, unless it is given another provider or model."""
    tokens: TokenModel | None = None
    """Token counts fitted to a log. In simulation they replace the provider's."""
    turns: Annotated[tuple[Turn, ...], Field(min_length=1)]
