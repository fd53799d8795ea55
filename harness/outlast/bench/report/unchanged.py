"""Names the arms that never changed a prompt, and says why: an unreached trigger, for one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from outlast.bench.analysis.arm_totals import ArmTotals, arm_totals
from outlast.bench.analysis.run_analysis import PREFIX, ArmComparison
from outlast.bench.analysis.summary import TrialSummary
from outlast.bench.plugins.arm_spec import is_built_in, names_in_chain, resolve_arm
from outlast.bench.plugins.built_in.agent_tool_results import AGENTS
from outlast.errors import InputError
from outlast.io.write.formatting import listed, whole

# These arms act once the prompt passes the size in this setting.
_TRIGGERS = {
    "clear-tool-results": "trigger",
    "sliding-window": "budget",
    "summarise": "threshold",
}
# These arms act on an output that is longer than their `max_tokens`.
_OUTPUT_CAPS = ("truncate-outputs", "offload-outputs")
_FILE_ARMS = ("dedupe-reads", "drop-clean-reads", "supersede-reads")
# Why each arm has nothing to do, if none of the above explains it.
_REASONS = {
    "cache-aware": "no result was held for long enough to be worth removing",
    "clear-tool-results": "less than `at_least` could be cleared at once",
    "dedupe-reads": "no file is read again unchanged",
    "defer-tools": "there is no tool definition to defer",
    "drop-clean-reads": "no unedited file outlasts its turn",
    "keep-warm": "this provider's cache does not expire",
    "mask-observations": "there were never `keep` plus `every` results",
    "reminder-in-own-message": "there is no reminder",
    "reminder-inline": "no reminder outlasts its turn",
    "sliding-window": "there is no earlier turn to drop",
    "stable-paths": "the system prompt has no `paths`",
    "summarise": "too little lies before the history that it keeps",
    "supersede-reads": "no file is read again before the last turn",
    "volatile-last": "nothing in the system prompt varies",
}


class _LargestPrompt(NamedTuple):
    """An arm's largest prompt in one scenario, with that scenario's window."""

    tokens: int
    limit: int

    def in_tokens(self, setting: float) -> int:
        """Return an arm's setting in tokens. One of at most 1 is a share of the window."""
        return int(setting * self.limit if setting <= 1 else setting)


def arms_that_changed_nothing(comparisons: Sequence[ArmComparison]) -> list[str]:
    """Return the arms that had a chance to change the prompt, and never did.

    The baseline, `prefix` and the hindsight arm are left out, since they are only references.
    """
    changed: dict[str, bool] = {}
    for compared in comparisons:
        for arm in arm_totals(compared):
            if arm.arm in (compared.baseline, compared.yardstick, *PREFIX):
                continue
            for trial in filter(_had_a_chance, arm.played):
                changed[arm.arm] = changed.get(arm.arm, False) or trial.changed
    return [arm for arm in changed if not changed[arm]]


def unchanged_lines(comparisons: Sequence[ArmComparison]) -> list[str]:
    """Return a line for each reason why some arms never changed the prompt."""
    arms_by_reason: dict[str, list[str]] = defaultdict(list)
    for name in arms_that_changed_nothing(comparisons):
        played = [ArmTotals(compared, name) for compared in comparisons if name in compared.arms]
        arms_by_reason[_reason(name, played)].append(name)
    return [
        f"{listed(arms)} never changed anything here: {reason}."
        for reason, arms in arms_by_reason.items()
    ]


def _had_a_chance(trial: TrialSummary) -> bool:
    return trial.changed or (trial.steps_completed > 0 and not trial.cut_short)


def _reason(name: str, played: Sequence[ArmTotals]) -> str:
    """Return why an arm, or each arm of a chain, had nothing to do in these scenarios."""
    largest = max(map(_largest_prompt, played), key=lambda prompt: prompt.tokens / prompt.limit)
    reads_files = any(arm.total("reads") for arm in played)
    reasons = [_part_reason(*part, largest, reads_files) for part in _built_in_parts(name)]
    return "; ".join(dict.fromkeys(reasons)) or _peak_in_window(largest)


def _part_reason(name: str, arm: Any, largest: _LargestPrompt, reads_files: bool) -> str:
    if setting := _TRIGGERS.get(name):
        trigger = largest.in_tokens(getattr(arm, setting))
        if largest.tokens <= trigger:
            return f"{_peak(largest)}, short of its {setting} of {whole(trigger)}"
    if name in _OUTPUT_CAPS:
        cap = largest.in_tokens(arm.max_tokens)
        return f"no tool output is over its cap of {whole(cap)} tokens"
    if name in _FILE_ARMS and not reads_files:
        return "no file is read"
    if name in AGENTS:
        return f"no tool output is over its cap, and {_peak(largest)}, short of where it compacts"
    return _REASONS.get(name) or _peak_in_window(largest)


def _built_in_parts(name: str) -> list[tuple[str, Any]]:
    """Return each part's name and instance, if all are built in. A report runs no other code."""
    if not is_built_in(name):
        return []
    try:
        parts = resolve_arm(name, installed_only=True).parts
    except InputError:
        return []  # A stored run may have a setting that the arm no longer takes.
    instances = [part.definition()(**dict(part.settings)) for part in parts]
    return list(zip(names_in_chain(name), instances, strict=True))


def _largest_prompt(arm: ArmTotals) -> _LargestPrompt:
    sizes = (step.context or 0 for trial in arm.by_case.values() for step in trial.steps)
    return _LargestPrompt(max(sizes, default=0), arm.compared.limit or 1)


def _peak(largest: _LargestPrompt) -> str:
    return f"the prompt peaked at {whole(largest.tokens)} tokens"


def _peak_in_window(largest: _LargestPrompt) -> str:
    return f"{_peak(largest)} of {whole(largest.limit)}, which may be short of its trigger"
