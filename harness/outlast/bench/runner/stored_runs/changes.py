"""Identifies what Outlast itself has changed since a run was stored.

A resume refuses a scenario or an arm that the user has edited. If a newer Outlast changed it, the
run goes on with a warning.
"""

from collections.abc import Iterator
from pathlib import PurePath

from outlast import bundled
from outlast.bench.ledger.records import REVISION, Manifest, ScenarioInfo, TrialStart
from outlast.bench.plugins.arm_spec import is_built_in

_PRICE_LIBRARY = "genai-prices"


def scenario_change(stored: Manifest, current: Manifest, name: str) -> str | None:
    """Name the part of Outlast whose change explains why a scenario differs from the stored one.

    Return None if the scenario is the same, or if no change in Outlast explains the difference.
    """
    before = stored.scenarios.get(name)
    after = current.scenarios[name]
    if before is None or before.digest == after.digest:
        return None
    if stored.revision >= REVISION:
        # An imported log holds its calls' list prices, which come from this library.
        is_repriced = stored.versions.get(_PRICE_LIBRARY) != current.versions.get(_PRICE_LIBRARY)
        return f"the price list of {_PRICE_LIBRARY}" if is_repriced and _is_log(after) else None
    if _is_log(after):
        return "the importer of logs"
    return f"the bundled scenario {name}" if after.source in bundled.scenarios() else None


def changes_in_outlast(
    stored: Manifest, current: Manifest, before: TrialStart, after: TrialStart
) -> Iterator[str]:
    """Name each change in Outlast that may alter what a stored trial sends."""
    if scenario := scenario_change(stored, current, after.scenario):
        yield scenario
    if before.arm_digest != after.arm_digest and is_built_in(after.arm):
        yield arm_change(after)
    if stored.revision < REVISION and stored.providers[before.provider].edits_context:
        yield "its handling of the server's context edits"


def arm_change(start: TrialStart) -> str:
    """Name a trial's built-in arm, for a message that says it has changed."""
    return f"the built-in arm {start.arm}"


def _is_log(scenario: ScenarioInfo) -> bool:
    return scenario.imported and PurePath(scenario.source).suffix.lower() not in (".yaml", ".yml")
