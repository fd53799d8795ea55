"""Runs an arm, or an A+B chain of them, and holds it to the rules."""

from outlast.context.arm import Env
from outlast.context.context import Context, Tool
from outlast.context.items import Item
from outlast.context.system import Section
from outlast.plugins.arm_spec import ArmSpec, Transform, blame
from outlast.plugins.plain import InvalidResult, PlainArm
from outlast.wire.messages import shared_length


class ArmFailed(BaseException):
    """Not an Exception, so that an arm's own `except` cannot swallow it."""

    def __init__(self, arm: ArmSpec, what: str, at: tuple[int, int] | None = None) -> None:
        super().__init__(
            f"arm {arm.name} {what}" + (f" (turn {at[0]}, step {at[1]})" if at else "")
        )


class Chain:
    def __init__(self, spec: ArmSpec) -> None:
        self._spec = spec
        try:
            self._arms = [part.create() for part in spec.parts]
        except (Exception, SystemExit) as error:
            raise ArmFailed(spec, f"cannot load: {blame(error)}") from None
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
            except (Exception, SystemExit) as error:
                what = str(error) if isinstance(error, InvalidResult) else f"raised {blame(error)}"
                raise ArmFailed(self._spec, what, (env.turn, env.step)) from None
        return carried or context, context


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
