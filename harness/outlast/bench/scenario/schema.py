"""The scenario format. Its docstrings are the descriptions in the JSON Schema."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from outlast.io.read import limits
from outlast.io.read.models import (
    Amount,
    Count,
    Json,
    JsonObject,
    Positive,
    Seconds,
    StrictModel,
    String,
)
from outlast.io.read.numbers import parse_count
from outlast.llm.prompt.counting import TokenModel
from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import CacheRule

FORMAT = 1


def _range(value: Any) -> tuple[int, int]:
    ends = value if isinstance(value, list | tuple) else re.split(r"(?<=\w) ?[-–] ?", str(value))
    if len(ends) not in (1, 2):
        raise ValueError(f"{value!r} is not a number or a range. Write 300 or 200-400")
    low, high = parse_count(ends[0]), parse_count(ends[-1])
    if low > high:
        raise ValueError(f"{value!r} runs backwards. Write {high}-{low}")
    if high > limits.TEXT_TOKENS:
        raise ValueError(f"{high:,} is over the limit of {limits.TEXT_TOKENS:,}. Use less")
    return low, high


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Range = Annotated[
    tuple[int, int], PlainValidator(_range, json_schema_input_type=int | str | list[int])
]
Names = Annotated[
    tuple[String, ...], BeforeValidator(_listed, json_schema_input_type=String | list[String])
]


Uses = Annotated[
    tuple[Annotated[Names, Field(min_length=1)], ...],
    BeforeValidator(_listed, json_schema_input_type=String | list[String | list[String]]),
]


class TextSource(StrictModel):
    """Text: a string, a file's contents, or generated."""

    text: String | None = None
    file: String | None = None
    """A path, relative to the scenario."""
    tokens: Range | None = None
    """Seeded text of exactly this many tokens; or a range, such as 200-400."""
    seed: Count | None = None
    """Generated texts with the same seed and size are the same text."""
    per: Literal["lane", "copy"] | None = None
    """In a fan-out's system prompt: generate it afresh for each lane, or for each copy."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.text, self.file, self.tokens)) != 1:
            raise ValueError("a text is one of a string, {file: PATH} or {tokens: N}. Give one")
        if self.tokens is None and (self.seed is not None or self.per):
            raise ValueError("`seed` and `per` apply to {tokens: N} only. Remove them")
        return self


def _text(value: Any) -> Any:
    if value is None:
        raise ValueError('this is empty. Write some text; "null" and "" need their quotes')
    if isinstance(value, list):
        raise ValueError("this is a list. Put quotes around text that starts with '['")
    return {"text": value} if isinstance(value, str) else value


Text = Annotated[TextSource, BeforeValidator(_text, json_schema_input_type=String | TextSource)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(_listed, json_schema_input_type=Text | list[Text])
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
            raise ValueError(f"the statement does not hold the answer {self.answer!r}. Put it in")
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
    """It was automatic, at this size. An arm that has made room has it only once it is as large."""
    inherited: bool = False
    """It is history from before the log began, so no call writes it."""


def _switch(value: Any) -> Any:
    word = value.lower() if isinstance(value, str) else ""
    return word in ("true", "yes", "on") or (word not in ("false", "no", "off") and value)


def _compaction(value: Any) -> Any:
    value = _switch(value)
    return {} if value is True else None if value is False else value


class Events(StrictModel):
    """What may happen before a turn or a step."""

    idle: Seconds = 0
    """The pause before it. Live runs wait only with --real-time."""
    restart: bool = False
    """The agent restarts from its saved context, so the arm loses its own state."""
    compact: Annotated[
        Compaction | None, BeforeValidator(_compaction, json_schema_input_type=bool | Compaction)
    ] = None
    add_tools: tuple[ToolDefinition, ...] = ()
    """More tools from here on, as when an MCP server connects."""
    model: String | None = None
    """Which of `models` answers from here on. Default: the first, or a sub-agent's parent's."""
    scale: Annotated[float, Field(ge=0.01, le=100)] | None = None
    """From here on, the provider counts this many prompt tokens for each of ours."""
    found_cached: Count | None = None
    """The next call finds just so many tokens cached, from another session."""
    cache_miss: Count | None = None
    """The next call finds no more than so many tokens cached, whatever the arm."""


class Action(StrictModel):
    """One thing that the agent does with a tool."""

    id: String | None = None
    """A name by which a later `uses` refers to it."""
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
    """How far into the output they go, from 0 to 1. Default: seeded, from 0.2 to 0.8."""


class Step(Action, Events):
    """One call to the model, and what it does. A step that only holds events makes no call."""

    parallel: tuple[Action, ...] = ()
    """Several actions from the one call."""
    agent: "Agent | None" = None
    say: Text | None = None
    """Text beside the call."""
    reasoning: Text | None = None
    uses: Uses = ()
    """The `id` of each result that it quotes. A list holds other places that would do as well:
    another result, or ID.arguments, ID.reply or ID.reasoning."""
    recorded: Recorded | None = None

    @property
    def actions(self) -> tuple[Action, ...]:
        acts = self.read or self.edit or self.run is not None or self.tool
        return (self,) if acts else self.parallel

    @property
    def makes_call(self) -> bool:
        return bool(self.actions or (self.agent and not self.agent.turns))


class Agent(StrictModel):
    """A sub-agent. It has a context and an arm of its own; its reply is the tool's result."""

    name: String = "agent"
    system: Texts | None = None
    """Default: the scenario's."""
    tools: tuple[ToolDefinition, ...] | None = None
    """Default: its parent's."""
    task: Text | None = None
    steps: tuple[Step, ...] = ()
    reply: Text | None = None
    turns: tuple["Turn", ...] = ()
    """In place of the three above: a side conversation, which its parent neither calls nor sees."""

    @model_validator(mode="after")
    def _task_or_turns(self) -> Self:
        delegated = self.task or self.steps or self.reply
        if delegated if self.turns else not (self.task and self.reply):
            raise ValueError(
                "an agent has `task` and `reply`, or else `turns`. Give one or the other"
            )
        return self


class Turn(Events):
    """A user message and all that follows, or a group of `turns`."""

    repeat: Positive = 1
    turns: tuple["Turn", ...] = ()
    pick: dict[str, Names] = Field(default_factory=dict)
    """Seeded choices, made anew for each repeat. {file: [a.py, b.py]} defines {{file}}."""
    user: Texts = ()
    """One message, or a list of several in a row."""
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
    """Before the reply."""
    reply_idle: Seconds = 0
    """The pause before the call that replies."""
    before_reply: Events | None = None
    """Any other events before that call."""
    recorded: Recorded | None = None
    """For the call that replies."""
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
    format: Count = FORMAT
    name: String = ""
    """Default: the file's stem."""
    description: String = ""
    context_limit: Positive | None = None
    arms: Names = ()
    """What runs when no --arm is given. Installed arms only, never files."""
    tool_style: Literal["native", "inline"] = "native"
    system: Texts = ()
    """A text, or a list of sections, which are joined by blank lines."""
    paths: dict[str, String] = Field(default_factory=dict)
    """Long paths by name. {out: /srv/lane-{{lane}}} defines {{out}}."""
    tools: tuple[ToolDefinition, ...] = ()
    """Definitions. A tool that the steps use without one gets a short one."""
    files: dict[str, Text] = Field(default_factory=dict)
    facts: dict[str, Fact] = Field(default_factory=dict)
    fan_out: FanOut | None = None
    send_reasoning: Annotated[Literal[True, False, "turn"], BeforeValidator(_switch)] = True
    """Whether reasoning, always billed as output, is sent back; `turn` is until the turn ends."""
    refetch_tokens: Annotated[Count, Field(le=limits.TEXT_TOKENS)] = 0
    """The least that a call writes to fetch something again, reasoning included."""
    imported_from: String | None = None
    """The format of the log that this was made from."""
    models: dict[str, Model] = Field(default_factory=dict)
    """A simulation uses these, unless it is given another provider or model."""
    tokens: TokenModel | None = None
    """Counts fitted to a log. In simulation they replace the provider's."""
    turns: Annotated[tuple[Turn, ...], Field(min_length=1)]
