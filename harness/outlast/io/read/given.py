"""Arms and scenarios that a Python caller gave as objects.

A run's settings are stored as JSON, so they hold only names. For the length of the call, each
name leads to its object.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

Kind = Literal["arm", "scenario"]
_given: ContextVar[Mapping[Kind, Mapping[str, Any]]] = ContextVar("given")


def given_objects(kind: Kind) -> Mapping[str, Any]:
    return _given.get({}).get(kind, {})


@contextmanager
def giving(objects: Mapping[Kind, Mapping[str, Any]]) -> Iterator[None]:
    token = _given.set(objects)
    try:
        yield
    finally:
        _given.reset(token)
