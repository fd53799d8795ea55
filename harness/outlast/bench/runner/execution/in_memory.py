"""Plays one simulated trial in memory, for callers that want its figures and no run folder."""

from outlast.bench.analysis.summary import TrialResult
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import CallRecord
from outlast.bench.plugins.isolation.redirect_stdout import arms_print_to_stderr
from outlast.bench.runner.caller import RunResources
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.trial import play


def play_in_memory(plan: TrialPlan, *, describes_prompts: bool = False) -> StoredTrial:
    """Play the trial, and return the record of each call and of how the trial ended."""
    calls: list[CallRecord] = []
    resources = RunResources(
        lambda entry: calls.append(entry.record), traces=False, describes_prompts=describes_prompts
    )
    with arms_print_to_stderr():
        end = play(plan, resources)
    return StoredTrial(plan.start, calls, end)


def trial_result(plan: TrialPlan) -> TrialResult:
    """Play the trial, and return only its figures, which are cheap to keep or to send back."""
    return TrialResult.of(play_in_memory(plan))
