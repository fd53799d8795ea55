"""Against a baseline from an earlier release: which differences Outlast's own corrections made."""

from collections.abc import Callable
from pathlib import Path

from outlast.bench.ledger.records import Manifest, TrialStart
from outlast.bench.runner.changes import is_built_in, our_changes, scenario_change
from outlast.llm.providers.load import as_written, bundled_profile

_SETTINGS = (
    "live",
    "turns",
    "context_limit",
    "seed",
    "price",
    "model",
    "api",
    "replies",
    "real_time",
)
# What we judge from the prompt. A live endpoint has no say in these.
_AUDITED = ("lost", "forgotten", "kept", "missing")


def corrected(
    then: Manifest, now: Manifest, before: TrialStart, after: TrialStart
) -> Callable[[str], bool]:
    """Tells for each figure whether a change in it is ours: so only if the user changed nothing."""
    if then.revision >= now.revision or _user_changed(then, now, before, after):
        return lambda figure: False
    sends_otherwise = any(our_changes(then, now, before, after))
    return lambda figure: not now.live or sends_otherwise or figure in _AUDITED


def is_left_out(then: Manifest, now: Manifest, before: TrialStart) -> bool:
    """Whether its log is still there and still asked for, but no longer plays: a copy, say."""
    was = then.scenarios[before.scenario]
    log, played = Path(was.source), {Path(info.source) for info in now.scenarios.values()}
    is_asked_for = any(map(log.is_relative_to, now.settings.get("scenarios", ())))
    is_ours = then.revision < now.revision and was.imported
    return is_ours and is_asked_for and log.exists() and log not in played


def _user_changed(then: Manifest, now: Manifest, before: TrialStart, after: TrialStart) -> bool:
    other_model = now.settings.get("model") is not None
    old = as_written(then.providers[before.provider], other_model)
    new = as_written(now.providers[after.provider], other_model)
    same_scenario = then.scenarios[before.scenario].digest == now.scenarios[after.scenario].digest
    is_default = not (then.settings.get("providers") or now.settings.get("providers"))
    is_ours = is_default or all(_names_bundled(each, after.provider) for each in (then, now))
    return (
        any(then.settings.get(setting) != now.settings.get(setting) for setting in _SETTINGS)
        or not (same_scenario or scenario_change(then, now, after.scenario, before.scenario))
        or not (before.arm_digest == after.arm_digest or is_built_in(after.arm))
        or not (old == new or is_ours)
    )


def _names_bundled(manifest: Manifest, provider: str) -> bool:
    path, sources = bundled_profile(provider), manifest.settings.get("providers") or [provider]
    return path is not None and path in map(bundled_profile, sources)
