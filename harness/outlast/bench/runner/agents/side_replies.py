"""Writes plausible answers to the calls of an agent that are not steps."""

from typing import Any

from outlast.bench.external.program_file import ProgramFile
from outlast.bench.plugins.messages.llm import summary_allowance
from outlast.io.read.fields import Record, as_dict, at
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Request, compact_json

_SHORT_REPLY_TOKENS = 8
_FORMAT_FIELDS = ("response_format", "text.format", "output_config.format", "output_format")
_GEMINI_SCHEMA_FIELDS = ("generationConfig.responseJsonSchema", "generationConfig.responseSchema")
_DEEPEST_SCHEMA = 8


def summary_text(file: ProgramFile, request: Request, seed: object, window: int) -> str:
    """Return a summary of the size that the file gives, or else of the size that was asked for."""
    limit = request.output_limit
    tokens = file.summary_tokens or summary_allowance(limit)
    return generate(seed, min(tokens, limit or tokens, window))


def short_text(request: Request, seed: object) -> str:
    """Return a few words, as for a title."""
    return generate(seed, min(_SHORT_REPLY_TOKENS, request.output_limit or _SHORT_REPLY_TOKENS))


def wanted_json(request: Request) -> Record | None:
    """Return the schema of the JSON that a request asks for, or None if it asks for text."""
    params = dict(request.params)
    for field in _GEMINI_SCHEMA_FIELDS:
        if schema := as_dict(at(params, field)):
            return schema
    for field in _FORMAT_FIELDS:
        wanted = as_dict(at(params, field))
        if wanted.get("type") in ("json_schema", "json_object"):
            schema = as_dict(wanted, "json_schema", "schema") or as_dict(wanted, "schema")
            return schema or {"type": "object"}
    is_json = at(params, "generationConfig.responseMimeType") == "application/json"
    return {"type": "object"} if is_json else None


def forced_tool(request: Request) -> Record | None:
    """Return the definition of the tool that a request makes the model call, if there is one."""
    choice = request.params.get("tool_choice")
    name = at(choice, "function.name") or at(choice, "name")
    functions = (
        as_dict(tool, "function") for tool in (request.tools.body if request.tools else ())
    )
    return next((function for function in functions if name and function.get("name") == name), None)


def json_for(schema: Record, text: str) -> str:
    """Return the plainest JSON that fits a schema, with `text` as its first string.

    Numbers are 0 and switches are false, so that a check such as "is this a loop?" says no.
    """
    texts = iter([text])

    def example(part: Record, depth: int) -> Any:
        if depth > _DEEPEST_SCHEMA:
            return None
        if reference := part.get("$ref"):
            return example(as_dict(schema, *str(reference).split("/")[1:]), depth + 1)
        if "const" in part or part.get("enum"):
            return part["const"] if "const" in part else at(part, "enum.0")
        if choice := at(part, "anyOf.0") or at(part, "oneOf.0") or at(part, "allOf.0"):
            return example(as_dict(choice), depth + 1)
        match str(at(part, "type.0") or part.get("type", "object")).lower():
            case "object":
                fields = as_dict(part, "properties").items()
                return {name: example(as_dict(field), depth + 1) for name, field in fields}
            case "array":
                return [example(as_dict(part, "items"), depth + 1)] if part.get("minItems") else []
            case "string":
                return next(texts, "None.")
            case "number" | "integer":
                return part.get("minimum", 0)
            case kind:
                return False if kind == "boolean" else None

    return compact_json(example(schema, 0))
