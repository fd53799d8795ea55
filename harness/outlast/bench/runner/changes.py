"""What Outlast itself has changed since it made a run, as opposed to what the user has."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from outlast import bundled
from outlast.bench.ledger.records import REVISION, Manifest, ScenarioInfo, TrialStart
from outlast.bench.plugins.arm_spec import ALIASES


def is_built_in(arm: str) -> bool:
    names = (link.partition(":")[0].strip() for link in re.split(r"\+(?!\d)", arm))
    return all(ALIASES.get(name, name) in bundled.arms() for name in names)


def scenario_change(then: Manifest, now: Manifest, name: str, was: str = "") -> str | None:
    """What of ours explains that a scenario is no longer the same. None if it is, or if nothing."""
    before, after = then.scenarios.get(was or name), now.scenarios[name]
    if before is None or before.digest == after.digest or then.revision >= REVISION:
        return None
    if _is_log(after):
        return "the importer of logs"
    return f"the bundled scenario {name}" if after.source in bundled.scenarios() else None


def our_changes(
    then: Manifest, now: Manifest, before: TrialStart, after: TrialStart
) -> Iterator[str]:
    """Those that may alter what a trial sends."""
    if scenario := scenario_change(then, now, after.scenario, before.scenario):
        yield scenario
    if before.arm_digest != after.arm_digest and is_built_in(after.arm):
        yield arm_change(after)


def arm_change(start: TrialStart) -> str:
    return f"the built-in arm {start.arm}"


def _is_log(scenario: ScenarioInfo) -> bool:
    return scenario.imported and PurePath(scenario.source).suffix.lower() not in (".yaml", ".yml")
