"""Runs an arm, or an A+B chain of them, and holds it to the rules."""

from outlast.context.arm import Env
from outlast.context.context import Context, Tool
from outlast.context.items import Item
from outlast.context.system import Section
from outlast.plugins.arm_spec import ArmSpec, Transform, blame
from outlast.plugins.plain import InvalidResult, PlainArm
from outlast.runner.caller import TrialOver
from outlast.wire.messages import shared_length


class Chain:
    def __init__(self, spec: ArmSpec) -> None:
        self._name = spec.name
        try:
            self._arms = [part.create() for part in spec.parts]
        except (Exception, SystemExit) as error:
            raise TrialOver("error", f"arm {spec.name} cannot load: {blame(error)}") from None
        plain = [at for at, arm in enumerate(self._arms) if isinstance(arm, PlainArm)]
        self.rewrites_messages = bool(plain)
        for at in range(min(plain, default=len(self._arms)), len(self._arms)):
            if at not in plain:
                self._arms[at] = _Carrying(self._arms[at])

    def apply(self, context: Context, env: Env) -> tuple[Context, Context]:
        """What to carry forward, and what to send. They differ from the first plain arm on."""
        carried = None
        for arm in self._arms:
            if carried is None and isinstance(arm, PlainArm):
                carried = context
            try:
                context = _checked(context, arm(context, env))
            except InvalidResult as fault:
                raise self.failure(str(fault), env) from None
            except (Exception, SystemExit) as error:
                raise self.failure(f"raised {blame(error)}", env) from None
        return carried or context, context

    def failure(self, what: str, env: Env) -> TrialOver:
        return TrialOver("error", f"arm {self._name} {what} (turn {env.turn}, step {env.step})")


class _Carrying:
    """An arm that follows a plain one. It keeps its own work for as long as that only appends."""

    def __init__(self, arm: Transform) -> None:
        self._arm = arm
        self._last: tuple[Context, Context] | None = None

    def __call__(self, context: Context, env: Env) -> Context:
        given = context
        if self._last:
            before, result = self._last
            if context.with_items(context.items[: len(before.items)]) == before:
                given = result.append(*context.items[len(before.items) :])
        self._last = context, _checked(given, self._arm(given, env))
        return self._last[1]


def _checked(given: Context, returned: object) -> Context:
    if returned is given:
        return given
    if not isinstance(returned, Context):
        raise InvalidResult(f"returned {type(returned).__name__}, not a Context")
    for values, kind in (
        (returned.items, Item),
        (returned.tools, Tool),
        (returned.sections, Section),
    ):
        if not isinstance(values, tuple):
            raise InvalidResult("returned a Context that holds a list. Use its with_ methods")
        new = values[shared_length(given.items, values) :]
        for value in new:
            if not isinstance(value, kind) or not isinstance(getattr(value, "text", ""), str):
                raise InvalidResult(f"put {repr(value)[:60]} where a valid {kind.__name__} belongs")
    return returned
