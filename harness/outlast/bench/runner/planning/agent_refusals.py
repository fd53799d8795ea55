"""Refuses, before anything runs, what cannot be done with an agent as an arm."""

from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.errors import InputError
from outlast.llm.providers.profile import Provider


def check_playable(
    arm: ArmSpec, workload: Workload, provider: Provider, settings: Settings
) -> None:
    """Raise `InputError` if the arm is an agent that cannot play this trial."""
    if not arm.agent:
        return
    if settings.is_live:
        raise InputError(
            f"--arm {arm.name}: an agent plays against a scripted model, never a real one. Leave "
            "out --live and --base-url. To watch an agent's real calls, use `outlast record`."
        )
    if workload.scenario.imported_from:
        raise InputError(
            f"--arm {arm.name}: an agent cannot replay {workload.name}, because a log already "
            "holds another agent's prompt, truncations and compactions. Run the agent on a "
            "scenario, such as agent-day, or replay the log with an arm that models an agent, "
            "such as claude-code."
        )
    if provider.edits_context:
        raise InputError(
            f"--arm {arm.name}: the profile {provider.name} has the server edit each history, "
            "which is not simulated for an agent. Remove those edits from its `body`."
        )
