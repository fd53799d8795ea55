"""The scenarios, arms and providers that can be named."""

import inspect
from functools import partial
from typing import Any

from outlast import bundled
from outlast.commands.calling import command
from outlast.errors import InputError
from outlast.io.write.result import CommandResult

Catalogue = dict[str, list[dict[str, Any]]]

_WIDTHS = {"scenarios": [None, None, 90], "arms": [None, 34, 58], "providers": [None, 30, 66]}


@command
def catalogue() -> CommandResult:
    """List the scenarios, arms and providers."""
    from outlast.bench.plugins.arm_spec import installed_arms
    from outlast.bench.scenario.load import load_scenario
    from outlast.io.read.yaml_files import read_yaml

    workloads = [load_scenario(path) for path in bundled.scenarios().values()]
    profiles = {name: read_yaml(path).data for name, path in bundled.providers().items()}
    listed: Catalogue = {
        "scenarios": [
            {"name": w.name, "turns": w.turns, "description": w.scenario.description}
            for w in workloads
        ],
        "arms": [_arm(name) for name in sorted(installed_arms())],
        "providers": [
            {"name": name, "model": data.get("model"), "description": data.get("description", "")}
            for name, data in profiles.items()
        ],
    }

    own = {form: partial(_tables, listed, form) for form in ("table", "markdown")}
    return CommandResult(lambda: listed, list, own)


def _tables(listed: Catalogue, form: str) -> str:
    from tabulate import tabulate

    tables = []
    for kind, entries in listed.items():
        rows = [[_cell(value) for value in entry.values()] for entry in entries]
        headers = [kind.removesuffix("s"), *list(entries[0])[1:]]
        style, widths = ("github", None) if form == "markdown" else ("simple", _WIDTHS[kind])
        tables.append(tabulate(rows, headers, style, maxcolwidths=widths, break_long_words=False))
    return "\n\n".join(tables)


def _arm(name: str) -> dict[str, Any]:
    from outlast.bench.plugins.arm_spec import installed_arm, settings_of

    try:
        definition = installed_arm(name).parts[0].definition()
    except InputError as error:  # another package's fault must not hide the rest
        return {"name": name, "settings": {}, "description": str(error)}
    settings = {key: parameter.default for key, parameter in settings_of(definition).items()}
    summary = (inspect.getdoc(definition) or "").partition("\n")[0]
    return {"name": name, "settings": settings, "description": summary}


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return " ".join(f"{key}={str(default).lower()}" for key, default in value.items())
    return "" if value is None else value
