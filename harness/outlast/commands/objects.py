"""Names for the arms and scenarios that a Python caller gives as objects."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial, wraps
from itertools import count
from os import PathLike
from typing import Any, TypeVar

from outlast.io.read.given import giving

R = TypeVar("R")


def taking_objects(function: Callable[..., R]) -> Callable[..., R]:
    """The function gets a name in place of each object, and can look the object up by it."""

    @wraps(function)
    def named(*scenarios: Any, **keywords: Any) -> R:
        given = keywords.get("arm") or []
        arms = given if isinstance(given, list | tuple) else [given]
        arm_objects, data = _arms_by_name(arms), _scenarios_by_name(scenarios)
        names = {id(each): name for name, each in (*arm_objects.items(), *data.items())}
        if arm_objects:
            keywords["arm"] = [names.get(id(arm), arm) for arm in arms]
        if id(keywords.get("baseline")) in names:
            keywords["baseline"] = names[id(keywords["baseline"])]
        with giving({"arm": arm_objects, "scenario": data}):
            return function(*(names.get(id(each), each) for each in scenarios), **keywords)

    return named


def _arms_by_name(arms: Sequence[object]) -> dict[str, Any]:
    if not (objects := _objects(arms)):
        return {}
    from outlast.bench.plugins.arm_spec import ALIASES, installed_arms

    taken = {*installed_arms(), *ALIASES, *(arm for arm in arms if isinstance(arm, str))}
    alike = Counter(map(_name_of, objects))
    named: dict[str, Any] = {}
    for arm in objects:
        name = _name_of(arm)
        named[_unused(name + _settings_of(arm) * (alike[name] > 1), {*taken, *named})] = arm
    return named


def _scenarios_by_name(scenarios: Sequence[object]) -> dict[str, Any]:
    taken = {str(each) for each in scenarios if isinstance(each, str | PathLike)}
    named: dict[str, Any] = {}
    for data in _objects(scenarios):
        name = (data.get("name") or "scenario") if isinstance(data, Mapping) else "trace"
        # A name that starts with `~` would be expanded, as a path is.
        named[_unused(str(name).lstrip("~") or "scenario", {*taken, *named})] = data
    return named


def _objects(values: Sequence[object]) -> list[object]:
    return [*{id(each): each for each in values if not isinstance(each, str | PathLike)}.values()]


def _name_of(arm: object) -> str:
    inner = arm.func if isinstance(arm, partial) and not hasattr(arm, "__name__") else arm
    return _plain(getattr(inner, "__name__", type(inner).__name__)) or "arm"


def _settings_of(arm: object) -> str:
    """What tells two instances of one class apart."""
    held = {} if inspect.isclass(arm) else getattr(arm, "__dict__", {})
    values = arm.keywords if isinstance(arm, partial) else held
    shown = [
        f"{key}={_plain(value)[:20]}"
        for key, value in values.items()
        if isinstance(value, str | int | float) and not key.startswith("_")
    ]
    return f"({','.join(shown)})" if shown else ""


def _plain(value: object) -> str:
    """Without the signs that mean something after `--arm`."""
    return re.sub(r"[^\w.-]+", " ", str(value)).strip()


def _unused(name: str, taken: Container[str]) -> str:
    return next(n for at in count(1) if (n := f"{name}-{at}" if at > 1 else name) not in taken)
