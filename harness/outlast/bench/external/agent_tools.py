"""Defines the parts of a program file that say how to work a coding agent's own tools."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from outlast.io.read.models import JsonObject, StrictModel, String

TOOL_PLACEHOLDERS = {
    "read": ("path",),
    "edit": ("path", "old", "new", "line", "added", "patch_json"),
    "run": ("command",),
    "sub_agent": ("task",),
}
"""The names that are filled in for a call of each tool, besides `workspace` and its `captures`."""


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"this is no regular expression: {error}") from None
    return pattern


def _has_one_group(pattern: str) -> str:
    if re.compile(pattern).groups != 1:
        raise ValueError("put one pair of brackets around the part to capture")
    return pattern


Pattern = Annotated[String, AfterValidator(_compiles)]


class ToolTemplate(StrictModel):
    """How the model calls one tool of a coding agent."""

    name: String
    arguments: JsonObject | None = None
    input: String | None = None
    """The free text that a custom tool of the Responses API takes in place of `arguments`."""
    captures: dict[str, Annotated[Pattern, AfterValidator(_has_one_group)]] = Field(default={})
    """More placeholders. Each is a pattern whose group is taken from the newest tool result."""

    @model_validator(mode="after")
    def _arguments_or_input(self) -> Self:
        if (self.arguments is None) == (self.input is None):
            raise ValueError("a tool takes `arguments` or `input`. Give one")
        return self


class ToolTable(StrictModel):
    """The tools by which a coding agent does what a scenario's steps do."""

    read: ToolTemplate
    edit: ToolTemplate
    run: ToolTemplate
    sub_agent: ToolTemplate | None = None
    """Without this tool, each sub-agent is played by a new process of the agent."""
