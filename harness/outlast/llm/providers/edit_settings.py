"""Reads and checks the parameters by which a request asks the server to edit its history."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, StrictBool, StrictInt, ValidationError

from outlast.errors import suggest
from outlast.io.read.fields import at, objects
from outlast.io.read.models import StrictModel, describe

LEAST_COMPACTION_TRIGGER = 50_000
LEAST_COMPACT_THRESHOLD = 1_000
_CLEARING_BETA = "context-management-2025-06-27"
COMPACT_NOW = "compaction_trigger"
"""The type of OpenAI's item that compacts at once. In chat form it is a parameter."""
_EDIT_PARAMETERS = ("context_management", "compaction", "truncation", COMPACT_NOW)


class InvalidEdit(ValueError):
    """A request asks for an edit in a way that the provider would refuse."""


class UnknownEdit(InvalidEdit):
    """A request asks for an edit of which there is no model here. A provider may well have it."""


class Edit(StrictModel):
    """One edit that a request asks for. Its fields are the API's own."""

    api: ClassVar[Literal["anthropic", "responses"]] = "anthropic"
    beta: ClassVar[str] = ""
    """The value of the `anthropic-beta` header that turns the edit on."""

    type: str

    @property
    def compacts(self) -> bool:
        return not isinstance(self, ClearThinking | ClearToolUses | Truncate)


class Quantity(StrictModel):
    type: Literal["input_tokens", "tool_uses"]
    value: Annotated[StrictInt, Field(ge=0)]


class InputTokens(Quantity):
    type: Literal["input_tokens"]


class ToolUses(Quantity):
    type: Literal["tool_uses"]


class CompactionTrigger(InputTokens):
    value: Annotated[StrictInt, Field(ge=LEAST_COMPACTION_TRIGGER)]


class ThinkingTurns(StrictModel):
    type: Literal["thinking_turns", "all"]
    value: Annotated[StrictInt, Field(ge=1)] = 1


class ClearToolUses(Edit):
    beta = _CLEARING_BETA

    trigger: Quantity = Field(default_factory=lambda: Quantity(type="input_tokens", value=100_000))
    keep: ToolUses = Field(default_factory=lambda: ToolUses(type="tool_uses", value=3))
    clear_at_least: InputTokens | None = None
    exclude_tools: tuple[str, ...] | None = None
    clear_tool_inputs: StrictBool | tuple[str, ...] | None = None


class ClearThinking(Edit):
    beta = _CLEARING_BETA

    keep: ThinkingTurns | Literal["all"] | None = None


class CompactAtTrigger(Edit):
    """Anthropic's compaction of a prompt that has passed a size."""

    beta = "compact-2026-01-12"

    trigger: CompactionTrigger | None = None
    instructions: str | None = None
    pause_after_compaction: StrictBool = False

    @property
    def threshold(self) -> int:
        return self.trigger.value if self.trigger else 150_000


class CompactOnDemand(Edit):
    """Anthropic's top-level `compaction`, which summarises at once and gives no other reply."""

    beta = "compact-2026-09-04"

    instructions: str | None = None


class CompactAtThreshold(Edit):
    """OpenAI's compaction of a prompt that has passed a size."""

    api = "responses"

    compact_threshold: Annotated[StrictInt, Field(ge=LEAST_COMPACT_THRESHOLD)] | None = None


class CompactNow(Edit):
    """OpenAI's `/responses/compact`, or a final `compaction_trigger` item."""

    api = "responses"


class Truncate(Edit):
    """OpenAI's `truncation: auto`."""

    api = "responses"


ANTHROPIC_EDITS: dict[str, type[Edit]] = {
    "clear_thinking_20251015": ClearThinking,
    "clear_tool_uses_20250919": ClearToolUses,
    "compact_20260112": CompactAtTrigger,
}
_ON_DEMAND_EDITS: dict[str, type[Edit]] = {"summarize": CompactOnDemand}
_OPENAI_EDITS: dict[str, type[Edit]] = {"compaction": CompactAtThreshold}


def read_edits(params: Mapping[str, Any]) -> tuple[Edit, ...]:
    """Returns the edits that a request's parameters ask for, in the order in which they apply.

    Raises `InvalidEdit`, which names the parameter at fault.
    """
    if not any(map(params.get, _EDIT_PARAMETERS)):
        return ()
    if params.get(COMPACT_NOW):
        return (CompactNow(type=COMPACT_NOW),)
    edits = [*_context_management(params.get("context_management"))]
    if any(isinstance(edit, ClearThinking) for edit in edits[1:]):
        raise InvalidEdit("context_management.edits: clear_thinking_20251015 must come first.")
    if on_demand := params.get("compaction"):
        if params.get("context_management"):
            raise InvalidEdit("compaction: it cannot stand beside `context_management`.")
        edits.append(_read_edit("compaction", on_demand, _ON_DEMAND_EDITS))
    if (truncation := params.get("truncation")) == "auto":
        edits.append(Truncate(type="truncation"))
    elif truncation not in (None, "disabled"):
        raise UnknownEdit(f"truncation: {truncation!r} is neither auto nor disabled.")
    return tuple(edits)


def betas_for(params: Mapping[str, Any]) -> list[str]:
    """Returns the `anthropic-beta` values that the known edits among these parameters need."""
    asked = [*objects(at(params, "context_management.edits")), *objects([params.get("compaction")])]
    known = ANTHROPIC_EDITS | _ON_DEMAND_EDITS
    kinds = (str(edit.get("type")) for edit in asked)
    return [*dict.fromkeys(known[kind].beta for kind in kinds if kind in known)]


def _context_management(value: Any) -> Iterator[Edit]:
    """Yields the edits of `context_management`: a list on OpenAI, and an object on Anthropic."""
    if not value:
        return
    if isinstance(value, list):
        place, entries, known = "context_management", value, _OPENAI_EDITS
    else:
        place, entries, known = "context_management.edits", at(value, "edits"), ANTHROPIC_EDITS
        if not isinstance(entries, list) or len(value) > 1:
            raise UnknownEdit("context_management: it must hold only `edits`, which is a list.")
    for index, entry in enumerate(entries):
        yield _read_edit(f"{place}.{index}", entry, known)


def _read_edit(place: str, entry: Any, known: Mapping[str, type[Edit]]) -> Edit:
    kind = str(at(entry, "type"))
    if kind not in known:
        raise UnknownEdit(f"{place}: unknown edit {kind!r}. {suggest(kind, known)}")
    if unknown := [key for key in entry if key not in known[kind].model_fields]:
        fix = suggest(unknown[0], known[kind].model_fields)
        raise UnknownEdit(f"{place}: unknown key {unknown[0]!r}. {fix}")
    try:
        return known[kind].model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidEdit(f"{place}.{first['loc'][0]}: {describe(first)}") from None


def asks_to_shorten_history(params: Mapping[str, Any]) -> bool:
    """Whether `context_management` has any edit but the clearing of thinking, known or not."""
    asked = params.get("context_management")
    edits = objects(at(asked, "edits") or asked)
    return any("thinking" not in str(edit.get("type")) for edit in edits)


def asks_for_middle_out(params: Mapping[str, Any]) -> bool:
    """Whether the parameters turn on OpenRouter's compression, whose cuts are not documented."""
    plugins = objects(params.get("plugins"))
    return params.get("transforms") == ["middle-out"] or any(
        plugin.get("id") == "context-compression" and plugin.get("enabled") is not False
        for plugin in plugins
    )
