"""Fits a log's record to a shape, which is a msgspec Struct of the fields that a reader uses.

The JSON decoder fills in a shape directly, but refuses a record in which any value has the wrong
type. Log formats change without notice, so here such a value is converted, or counts as absent.
"""

from functools import cache
from typing import Any, TypeVar

from msgspec import NODEFAULT, Struct, inspect

from outlast.io.read.fields import Record, as_str, objects
from outlast.logs.sessions.fields import count

Shape = TypeVar("Shape", bound=Struct)


def as_shape(record: Record, shape: type[Shape]) -> Shape:
    """Return the record as an instance of `shape`, all of whose fields must have a default."""
    values = {
        field.name: _fitted(record[field.encode_name], field.type)
        for field in _fields(shape)
        if field.encode_name in record
    }
    return shape(**{name: value for name, value in values.items() if value is not NODEFAULT})


@cache
def _fields(shape: type[Struct]) -> tuple[inspect.Field, ...]:
    described = inspect.type_info(shape)
    assert isinstance(described, inspect.StructType)
    return described.fields


def _fitted(value: Any, wanted: inspect.Type) -> Any:
    """Return `value` as the wanted type, or NODEFAULT if it counts as absent."""
    match wanted:
        case inspect.UnionType(types=(optional, inspect.NoneType())):
            return None if value is None else _fitted(value, optional)
        case inspect.AnyType() | inspect.UnionType():
            return value  # Where several types are allowed, the reader tells them apart.
        case inspect.StrType():
            return as_str(value) or NODEFAULT
        case inspect.IntType():
            return count(value)
        case inspect.StructType() if isinstance(value, dict):
            return as_shape(value, wanted.cls)
        case inspect.ListType():
            return [_fitted(entry, wanted.item_type) for entry in objects(value)]
    return NODEFAULT
