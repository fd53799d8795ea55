"""From a name or a path to a checked scenario that carries its files with it."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from outlast import bundled
from outlast.bench.scenario.allowed_files import is_hidden, is_outside
from outlast.bench.scenario.checks import ScenarioChecker, count_turns
from outlast.bench.scenario.schema import FORMAT, Scenario, TextSource
from outlast.bench.scenario.workspace import every_entry
from outlast.errors import InputError, suggest
from outlast.io.read.models import check_format, validate
from outlast.io.read.paths import expand_home
from outlast.io.read.text import read_text
from outlast.io.read.yaml_files import Place, YamlDocument, read_yaml
from outlast.llm.prompt.messages import digest, json_bytes


@dataclass(frozen=True)
class Workload:
    scenario: Scenario
    source: str
    """The bundled name or the path, as given."""
    included: dict[str, str] = field(default_factory=dict)
    """The text of each {file: PATH}."""
    outside: tuple[str, ...] = ()
    """Where it includes a file that needs --allow-outside-files: one that is hidden, or is in
    neither its own folder nor the working directory."""
    arms_place: str = "arms"
    """Where it lists its arms, for an error about one of them."""
    ignored: frozenset[str] = frozenset()
    """The keys that this run leaves out."""
    hidden: tuple[str, ...] = ()
    """The entries of `outside` that are there because the file is hidden."""

    @property
    def name(self) -> str:
        return self.scenario.name

    @cached_property
    def turns(self) -> int:
        fan = self.scenario.fan_out
        return count_turns(self.scenario.turns) * (fan.lanes * fan.copies if fan else 1)

    @property
    def has_uses(self) -> bool:
        return "uses" not in self.ignored and self.names_uses

    @cached_property
    def names_uses(self) -> bool:
        return any(entry.uses for entry in every_entry(self.scenario.turns))

    @property
    def refetch_tokens(self) -> int:
        return 0 if "refetch_tokens" in self.ignored else self.scenario.refetch_tokens

    @cached_property
    def longest_recorded(self) -> int:
        """The prompt and output of its log's largest call."""
        calls = filter(None, (entry.recorded for entry in every_entry(self.scenario.turns)))
        return max(((c.prompt_tokens or 0) + (c.output_tokens or 0) for c in calls), default=0)

    @cached_property
    def digest(self) -> str:
        stated = self.scenario.model_dump(exclude_defaults=True, exclude={"description", "arms"})
        return digest(json_bytes([stated, self.included]))


def find_scenario(source: str) -> Path:
    known = bundled.scenarios()
    if source in known and not Path(source).is_file():
        return known[source]
    if not Path(source).exists() and source == Path(source).stem:
        raise InputError(f"unknown scenario {source!r}: no such file. {suggest(source, known)}")
    return Path(source)


def load_scenario(source: str | Path) -> Workload:
    path = find_scenario(str(source))
    return _checked(read_yaml(path), str(source), path.stem)


def scenario_from_data(name: str, data: Mapping[str, Any]) -> Workload:
    """Its files are relative to the working directory."""
    return _checked(_Data(Path(), as_json_data(name, data), name=name), name, name)


def as_json_data(name: str, data: object) -> Any:
    """A copy of what a Python caller gave, as it would be read from a file."""

    def plain(value: object) -> object:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", exclude_unset=True)
        if isinstance(value, Mapping | os.PathLike):
            return dict(value) if isinstance(value, Mapping) else os.fspath(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        return json.loads(json.dumps(data, default=plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: {error}. Give only text, numbers, lists and dicts.") from None


@dataclass
class _Data(YamlDocument):
    """It has no lines, so a place is its keys alone."""

    name: str = ""

    def where(self, place: Place) -> str:
        value: Any = self.data
        trail = ""
        for key in place:
            entries = dict(enumerate(value)) if isinstance(value, list) else value
            if isinstance(entries, dict) and key in entries:
                value, trail = entries[key], f"{trail}[{key!r}]"
        return self.name + trail


def _checked(document: YamlDocument, source: str, default_name: str) -> Workload:
    if not isinstance(document.data, dict):
        raise document.error((), "this is no scenario: it needs `turns:`. See `outlast init`.")
    check_format(document.data, FORMAT, document.where(["format"]), required=False)
    scenario = validate(Scenario, document)
    ScenarioChecker(scenario, document).check()
    included, outside, hidden = _include_files(scenario, document)
    named = scenario if scenario.name else scenario.model_copy(update={"name": default_name})
    return Workload(named, source, included, outside, document.where(["arms"]), hidden=hidden)


def _include_files(
    scenario: Scenario, document: YamlDocument
) -> tuple[dict[str, str], tuple[str, ...], tuple[str, ...]]:
    """The text of each included file, and a Workload's `outside` and `hidden`."""
    folder = document.path.parent
    included: dict[str, str] = {}
    outside, hidden, allowed = [], [], (folder, Path())
    for place, name in _file_references(scenario, ()):
        if name in included:
            continue
        try:
            path = folder / expand_home(name)
            if "\\" in name and not path.exists():
                path = folder / expand_home(name.replace("\\", "/"))  # written on Windows
            included[name] = read_text(path)
        except (InputError, OSError, ValueError) as error:
            raise document.error(place, f"{error} It is relative to the scenario.") from None
        entry = f"{document.where(place)}: {name}"
        if is_hidden(path, allowed):
            hidden.append(entry)
        if entry in hidden or is_outside(path, allowed):
            outside.append(entry)
    return included, tuple(outside), tuple(hidden)


def _file_references(value: object, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, TextSource):
        if value.file is not None:
            yield place, value.file
    elif isinstance(value, BaseModel):
        for name in sorted(value.model_fields_set):
            yield from _file_references(getattr(value, name), (*place, name))
    elif isinstance(value, dict | tuple):
        entries = value if isinstance(value, dict) else dict(enumerate(value))
        for key, inner in entries.items():
            yield from _file_references(inner, (*place, key))
