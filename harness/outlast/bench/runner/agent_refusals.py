"""Refuses, before anything runs, what cannot be done with an agent as an arm."""

from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.errors import InputError


def check_playable(arm: ArmSpec, workload: Workload, settings: Settings) -> None:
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
            f"--arm {arm.name}: an agent cannot replay {workload.name}, since a log has its own "
            "agent's prompt, cuts and compactions in it. Give it a scenario, such as agent-day, "
            "or give the log an arm that models an agent, such as claude-code."
        )
