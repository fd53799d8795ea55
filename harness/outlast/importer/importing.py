"""Importing a log, from start to end."""

import re
import textwrap
from pathlib import Path
from typing import Any

from outlast.display.terminal import note, warn
from outlast.errors import InputError
from outlast.importer import import_notes
from outlast.importer.convert import scenario_data
from outlast.importer.fit import fit
from outlast.importer.sizes import tokens_in
from outlast.importer.wording import AsWritten, Redacted
from outlast.importer.writer import to_yaml
from outlast.inputs.models import validate
from outlast.inputs.yaml_files import Document
from outlast.logs.detect import read_logs
from outlast.logs.finding import Search
from outlast.logs.recognise import recognise
from outlast.logs.transcript import Log
from outlast.scenario.schema import FORMAT, Scenario

_ENDINGS = re.compile(r"(\.(jsonl?|ndjson|traj|gz|zst))+$", re.IGNORECASE)
_HEADING = """\
# Made by `outlast import`. `recorded` is what the provider reported for a call. `tokens`, and each
# {tokens: N} in `system`, were fitted to that. No command here is ever run.
"""


def import_log(path: Path) -> Scenario:
    """A log as a scenario. What was found and fitted goes to stderr."""
    return validate(Scenario, Document(path, _imported(path, redact=False)))


def import_as_yaml(path: Path, *, redact: bool = False) -> str:
    """The same, as the text of a scenario file."""
    data = _imported(path, redact)
    validate(Scenario, Document(path, data))
    return _HEADING + to_yaml(data)


def read_log(path: Path) -> Log:
    """The file's session, or its last if it holds several, with what can be replayed of it."""
    logs = [log for log in read_logs(path) if any(log.replies)]
    if not logs:
        raise InputError(f"{path}: it holds usage, but no messages. `outlast spend` reads it.")
    if len(logs) > 1:
        warn(f"{path}: it holds {len(logs):,} sessions. This is the last, {logs[-1].session}.")
    logs[-1].main, *logs[-1].agents = [each for each in logs[-1].transcripts if each.replies]
    return logs[-1]


def find_logs(folder: Path) -> list[Path]:
    search = Search([folder])
    if not (paths := sorted({log.path for log in search.logs()})):
        raise search.nothing_found()
    for each in search.skipped:
        warn(f"{each.path}: {each.reason} It is skipped.")
    return paths


def _imported(path: Path, redact: bool) -> dict[str, Any]:
    log = read_log(path)
    recognise(log)
    found = fit(log)
    contents, fitted = import_notes.contents(log), import_notes.fitted(log, found)
    flags = import_notes.provider_flags(log)
    advice = flags and f"The flags for its model's cache and prices: {flags}"
    note(f"{path}: {contents}")
    for line in filter(None, (fitted, import_notes.warm_start(log), advice)):
        note(f"  {line}")
    for doubt in import_notes.doubts(log, found):
        warn(f"{path}: {doubt}")
    description = textwrap.fill(f"{contents} {fitted}", 96)
    name = {} if redact else {"name": _ENDINGS.sub("", path.resolve().name)}
    scenario = scenario_data(log, found, Redacted() if redact else AsWritten())
    tokens_in.cache_clear()
    return {"format": FORMAT, **name, "description": description, **scenario}
