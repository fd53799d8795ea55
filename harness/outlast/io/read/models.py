"""Validates files against pydantic models, and words each error as one line with a fix."""

import os
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from outlast.errors import InputError, suggest
from outlast.io.read.numbers import parse_amount, parse_count, parse_seconds
from outlast.io.read.yaml_files import YamlDocument, as_json


def _require_string(value: object) -> str:
    # This replaces pydantic's own `str`, which refuses lone surrogates.
    if not isinstance(value, str):
        fix = "Fill it in, or remove it" if value is None else "Put quotes around it"
        raise ValueError(f"this must be text. {fix}")
    return str(value)


String = Annotated[str, PlainValidator(_require_string, json_schema_input_type=str | float | bool)]
Count = Annotated[int, BeforeValidator(parse_count, json_schema_input_type=int | str)]
Positive = Annotated[
    int, Field(gt=0), BeforeValidator(parse_count, json_schema_input_type=int | str)
]
Amount = Annotated[float, BeforeValidator(parse_amount, json_schema_input_type=float | str)]
Seconds = Annotated[float, BeforeValidator(parse_seconds, json_schema_input_type=float | str)]
Json = Annotated[Any, BeforeValidator(as_json)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(as_json)]

LENIENT = object()
"""A validation context for what Outlast stored itself, to which a later release may add keys."""

# Reading each field's docstring from the source would slow every start. Only the schema needs it.
_IS_BUILDING_SCHEMA = "OUTLAST_SCHEMA" in os.environ


class StrictModel(BaseModel):
    """The base of models for files that users write, in which an unknown key is an error.

    The docstring of each field becomes its description in the JSON schema.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=_IS_BUILDING_SCHEMA, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any, info: ValidationInfo) -> Any:
        known = cls.__pydantic_fields__
        if info.context is LENIENT and isinstance(data, dict):
            return {key: value for key, value in data.items() if key in known}
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise UnknownKey(key, f"unknown key {key!r}. {suggest(key, known)}")
        return data


class UnknownKey(ValueError):
    """An error that carries the unknown key, so that the message can give that key's line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], document: YamlDocument) -> M:
    """Return the document as a `model`, or raise an error with the line of the first problem."""
    try:
        return model.model_validate(document.data)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        place = (*first["loc"], cause.key) if isinstance(cause, UnknownKey) else first["loc"]
        raise document.error(place, describe(first)) from None


def describe(error: ErrorDetails) -> str:
    """Return what a pydantic error means and how to fix it, without the place."""
    kind = error["type"]
    given = error["input"]
    if kind == "missing":
        return f"`{error['loc'][-1]}` is missing. Add it."
    if kind == "value_error":
        message = str(error["ctx"]["error"])
        return message if message.endswith((".", "?")) else f"{message}."
    if kind in ("model_type", "dataclass_type", "dict_type"):
        return f"expected `key: value` entries, not {_describe_value(given)}. Rewrite it so."
    if kind in ("list_type", "tuple_type"):
        return f"expected a list, not {_describe_value(given)}. Start each entry with `- `."
    return (
        f"{_describe_value(given)} does not fit. {error['msg'].replace('Input should', 'It must')}."
    )


def _describe_value(value: object) -> str:
    if value is None:
        return "an empty value"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return repr(str(value)[:40])


def check_format(data: object, readable: int, place: object, *, required: bool) -> None:
    """Raise unless the `format` key of `data` is `readable`, or is absent and not `required`.

    Call this before validation, which would only say that a newer format's keys are unknown.
    """
    default = None if required else readable
    declared = data.get("format", default) if isinstance(data, dict) else default
    try:
        version = parse_count(declared)
    except ValueError:
        version = 0
    if version > readable:
        fix = "A newer Outlast wrote it, so upgrade."
        raise InputError(
            f"{place}: this is format {version}, but this version of Outlast reads format "
            f"{readable}. {fix}"
        )
    if version != readable:
        raise InputError(
            f"{place}: {declared!r} is not a format. Write {readable} as its `format`."
        )
