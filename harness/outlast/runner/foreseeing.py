"""Shows a trial's script to `hindsight`, and to no other arm."""

from typing import TYPE_CHECKING

from outlast.runner.caller import CALL_SECONDS
from outlast.runner.channel import Channel
from outlast.runner.env import ArmEnv
from outlast.runner.plan import TrialPlan
from outlast.scenario.shelf import script_of
from outlast.wire.counting import counter_for

if TYPE_CHECKING:
    from outlast.hindsight.foresight import Foresight
    from outlast.hindsight.player import SchedulePlayer


class OracleEnv(ArmEnv):
    def __init__(self, channel: Channel, player: "SchedulePlayer") -> None:
        super().__init__(channel)
        self.play_schedule = player


def foresight_for(plan: TrialPlan) -> "Foresight | None":
    if plan.arm.name != "hindsight" or not plan.arm.parts[0].installed:
        return None
    from outlast.hindsight.foresight import Foresight
    from outlast.hindsight.measuring import TrialConditions

    settings = plan.settings
    terms = TrialConditions(
        plan.provider_at,
        counter_for(plan.provider.tokens),
        plan.limit_at,
        inline=plan.workload.scenario.tool_style == "inline",
        salt=plan.start.salt,
        call_seconds=CALL_SECONDS,
        pauses=settings.real_time or not settings.is_live,
        replies_are_own=plan.replies_are_own,
        refetch_tokens=plan.workload.refetch_tokens,
    )
    return Foresight(script_of(plan.workload, plan.script_seed, settings.turns), terms)
