"""Loads and checks a scenario from a name, a path or Python data, with its included files."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from outlast import bundled
from outlast.bench.scenario.checks import ScenarioChecker
from outlast.bench.scenario.entries import count_turns, every_entry
from outlast.bench.scenario.included_files import include_files
from outlast.bench.scenario.params import PLACEHOLDER, fill_params
from outlast.bench.scenario.schema import FORMAT, Scenario
from outlast.errors import InputError, suggest
from outlast.io.read.models import check_format, validate
from outlast.io.read.yaml_files import Place, YamlDocument, read_yaml
from outlast.io.write.formatting import listed
from outlast.llm.prompt.messages import digest, json_bytes


@dataclass(frozen=True)
class Workload:
    """A checked scenario, together with the text of the files that it includes."""

    scenario: Scenario
    source: str
    """The bundled name or the path, as given."""
    included: dict[str, str] = field(default_factory=dict)
    """The text of each {file: PATH}."""
    outside: tuple[str, ...] = ()
    """The place and name of each included file that needs --allow-outside-files.

    Such a file is hidden, or is in neither the scenario's folder nor the working directory.
    """
    arms_place: str = "arms"
    """Where the scenario lists its arms, for an error about one of them."""
    ignored: frozenset[str] = frozenset()
    """The scenario keys that this run leaves out."""
    hidden: tuple[str, ...] = ()
    """The entries of `outside` that are there because the file is hidden."""
    template: YamlDocument | None = field(default=None, compare=False, repr=False)
    """The scenario before its parameters were filled in, if it has any."""
    used_params: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        return self.scenario.name

    @cached_property
    def turns(self) -> int:
        """The most turns that are played, over all the conversations of a fan-out."""
        fan_out = self.scenario.fan_out
        return count_turns(self.scenario.turns) * (fan_out.lanes * fan_out.copies if fan_out else 1)

    @property
    def has_uses(self) -> bool:
        """Whether this run makes calls depend on the results that they quote."""
        return "uses" not in self.ignored and self.names_uses

    @cached_property
    def names_uses(self) -> bool:
        """Whether any turn or step has a `uses` key, even if this run ignores it."""
        return any(entry.uses for entry in every_entry(self.scenario.turns))

    @property
    def shares_prompt(self) -> bool:
        """Whether, in this run, other users keep the scenario's opening cached."""
        return self.scenario.shared_prompt and "shared_prompt" not in self.ignored

    @cached_property
    def population(self) -> Literal["conversation", "fan-out"] | None:
        """What each repeat is one of, if it draws its own pauses or its own length."""
        entries = [*every_entry(self.scenario.turns)]
        before_replies = (getattr(entry, "before_reply", None) for entry in entries)
        has_ranges = any(
            isinstance(getattr(events, key, None), tuple)
            for events in (*entries, *before_replies)
            for key in ("idle", "reply_idle", "repeat")
        )
        if not has_ranges:
            return None
        return "fan-out" if self.scenario.fan_out else "conversation"

    @property
    def refetch_tokens(self) -> int:
        """The fewest tokens that a call writes to fetch something again, in this run."""
        return 0 if "refetch_tokens" in self.ignored else self.scenario.refetch_tokens

    @cached_property
    def longest_recorded(self) -> int:
        """The prompt and output tokens of the largest call that a log recorded, or 0."""
        calls = filter(None, (entry.recorded for entry in every_entry(self.scenario.turns)))
        sizes = ((call.prompt_tokens or 0) + (call.output_tokens or 0) for call in calls)
        return max(sizes, default=0)

    @cached_property
    def digest(self) -> str:
        """A hash of what the scenario plays, with its parameters filled in, and of its files."""
        unplayed = {"description", "arms", "params"}
        content = self.scenario.model_dump(exclude_defaults=True, exclude=unplayed)
        return digest(json_bytes([content, self.included]))


def find_scenario(source: str) -> Path:
    """Return the path for a bundled name or a path. A file wins over a bundled name."""
    known = bundled.scenarios()
    if source in known and not Path(source).is_file():
        return known[source]
    if not Path(source).exists() and source == Path(source).stem:
        raise InputError(f"unknown scenario {source!r}: no such file. {suggest(source, known)}")
    return Path(source)


def load_scenario(source: str | Path) -> Workload:
    """Read and check the scenario with this bundled name or path."""
    path = find_scenario(str(source))
    return _to_workload(read_yaml(path), str(source), path.stem)


def scenario_from_data(name: str, data: Mapping[str, Any]) -> Workload:
    """Check a scenario given as Python data. Its files are relative to the working directory."""
    return _to_workload(_PythonDocument(Path(), as_json_data(name, data), name=name), name, name)


def with_params(workloads: Sequence[Workload], values: Mapping[str, str]) -> list[Workload]:
    """Return the workloads, each with the given values for those parameters that it declares."""
    return [_with_params(workload, values) for workload in workloads]


def _with_params(workload: Workload, values: Mapping[str, str]) -> Workload:
    own = {name: value for name, value in values.items() if name in workload.scenario.params}
    if not (own and workload.template):
        return workload
    default_name = workload.template.path.stem or workload.source
    try:
        return _to_workload(workload.template, workload.source, default_name, own)
    except InputError as error:
        settings = listed([f"{name}={value}" for name, value in own.items()])
        raise InputError(f"with {settings}: {error}") from None


def as_json_data(name: str, data: object) -> Any:
    """Return a copy of a Python caller's data, as it would be read from a file."""

    def to_json(value: object) -> object:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", exclude_unset=True)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        return json.loads(json.dumps(data, default=to_json))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: {error}. Give only text, numbers, lists and dicts.") from None


@dataclass
class _PythonDocument(YamlDocument):
    """A scenario given as Python data. It has no lines, so errors name a place by its keys."""

    name: str = ""

    def where(self, place: Place) -> str:
        value: Any = self.data
        trail = ""
        for key in place:
            entries = dict(enumerate(value)) if isinstance(value, list) else value
            if isinstance(entries, dict) and key in entries:
                value = entries[key]
                trail += f"[{key!r}]"
        return self.name + trail


def _to_workload(
    template: YamlDocument, source: str, default_name: str, params: Mapping[str, str] | None = None
) -> Workload:
    if not isinstance(template.data, dict):
        raise template.error((), "this is not a scenario: it needs `turns:`. See `outlast init`.")
    check_format(template.data, FORMAT, template.where(["format"]), required=False)
    document, used_params = fill_params(template, params or {})
    scenario = _validated(document)
    ScenarioChecker(scenario, document).check()
    included, outside, hidden = include_files(scenario, document)
    if not scenario.name:
        scenario = scenario.model_copy(update={"name": default_name})
    arms_place = document.where(["arms"])
    workload = Workload(scenario, source, included, outside, arms_place, hidden=hidden)
    if scenario.params:
        return replace(workload, template=template, used_params=frozenset(used_params))
    return workload


def _validated(document: YamlDocument) -> Scenario:
    """Return the document as a scenario. An error about a value in braces says how to define it."""
    if isinstance(document.data, dict) and {"kind", "command"} <= set(document.data):
        raise InputError(f"{document.path}: this is a program file. Give it with --arm.")
    try:
        return validate(Scenario, document)
    except InputError as error:
        if unknown := re.search(f"'{PLACEHOLDER.pattern}'", str(error)):
            fix = f"To make it a parameter, add `params: {{{unknown[1]}: DEFAULT}}`."
            raise InputError(f"{error} {fix}") from None
        raise
