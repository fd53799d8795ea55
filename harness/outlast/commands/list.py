"""Defines `outlast list`, which shows the available scenarios, arms and providers."""

import inspect
from functools import partial
from typing import Any

from outlast import bundled
from outlast.commands.common.decorators import command
from outlast.errors import InputError
from outlast.io.write.result import CommandResult

Catalogue = dict[str, list[dict[str, Any]]]

_COLUMN_WIDTHS = {
    "scenarios": [None, None, 22, 66],
    "arms": [None, 34, 58],
    "agents": [None, 34, 58],
    "providers": [None, 30, 66],
}


@command
def catalogue() -> CommandResult:
    """List the scenarios, strategies (arms), real agents and providers.

        outlast list
        outlast run bugfix --set pause=6m --arm summarise:keep=0.2 --provider openai

    Give a scenario's name to `run`, and change its params with --set. Give an arm or an agent with
    --arm, and its settings after a colon. The values in the list are the defaults.
    """
    from outlast.bench.plugins.arm_spec import installed_arms
    from outlast.bench.scenario.load import load_scenario
    from outlast.io.read.yaml_files import read_yaml

    workloads = [load_scenario(path) for path in bundled.scenarios().values()]
    profiles = {name: read_yaml(path).data for name, path in sorted(bundled.providers().items())}
    listed: Catalogue = {
        "scenarios": [
            {
                "name": workload.name,
                "turns": workload.turns,
                "params": workload.scenario.params,
                "description": workload.scenario.description,
            }
            for workload in workloads
        ],
        "arms": [_arm_entry(name) for name in sorted(installed_arms())],
        "agents": [_agent_entry(name) for name in bundled.agents()],
        "providers": [
            {"name": name, "model": data.get("model"), "description": data.get("description", "")}
            for name, data in profiles.items()
        ],
    }

    renderers = {format: partial(_tables, listed, format) for format in ("table", "markdown")}
    return CommandResult(lambda: listed, list, renderers)


def _tables(listed: Catalogue, format: str) -> str:
    from tabulate import tabulate

    tables = []
    for kind, entries in listed.items():
        rows = [[_cell(value) for value in entry.values()] for entry in entries]
        headers = [kind.removesuffix("s"), *list(entries[0])[1:]]
        style, widths = (
            ("github", None) if format == "markdown" else ("simple", _COLUMN_WIDTHS[kind])
        )
        tables.append(tabulate(rows, headers, style, maxcolwidths=widths, break_long_words=False))
    return "\n\n".join(tables)


def _arm_entry(name: str) -> dict[str, Any]:
    from outlast.bench.plugins.arm_settings import settings_of
    from outlast.bench.plugins.arm_spec import installed_arm

    try:
        definition = installed_arm(name).parts[0].definition()
    except InputError as error:  # A fault in another package's arm must not hide the other arms.
        return {"name": name, "settings": {}, "description": str(error)}
    settings = {key: parameter.default for key, parameter in settings_of(definition).items()}
    summary = (inspect.getdoc(definition) or "").partition("\n")[0]
    return {"name": name, "settings": settings, "description": summary}


def _agent_entry(name: str) -> dict[str, Any]:
    from outlast.bench.external.program_file import Program

    file = Program.read(bundled.agents()[name]).file
    return {"name": name, "settings": file.settings, "description": file.description}


def _cell(value: Any) -> Any:
    """Format a value for a table. Settings and parameters become `key=default` pairs."""
    if isinstance(value, dict):
        return " ".join(f"{key}={str(default).lower()}" for key, default in value.items())
    return "" if value is None else value
