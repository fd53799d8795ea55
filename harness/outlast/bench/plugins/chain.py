"""Runs an arm, or an A+B chain of them, and holds it to the rules."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context, Tool
from outlast.bench.context.items import Item
from outlast.bench.context.system import Section
from outlast.bench.plugins.arm_errors import blame, let_signals_pass
from outlast.bench.plugins.arm_part import ArmPart, Transform
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.plugins.imports import ProjectImports
from outlast.bench.plugins.message_view import InvalidResult
from outlast.bench.plugins.messages_arm import MessagesArm, resolved
from outlast.bench.plugins.model_guard import ModelGuard, OwnModelCall, exempt
from outlast.llm.prompt.messages import shared_length

_Link = Callable[[Context, Env], tuple[Context, Context]]
"""Gives what to carry forward, and what to send."""


class ArmFailed(BaseException):
    """Not an Exception, so that an arm's own `except` cannot swallow it."""

    def __init__(self, arm: ArmSpec, what: str, at: tuple[int, int] | None = None) -> None:
        super().__init__(
            f"arm {arm.name} {what}" + (f" (turn {at[0]}, step {at[1]})" if at else "")
        )


class Chain:
    def __init__(self, spec: ArmSpec) -> None:
        self._spec = spec
        # Parts from one project share its modules, as they would in the user's own program.
        imports = {part.project: ProjectImports() for part in spec.parts if part.project}
        arms, links = [], []
        try:
            for part in spec.parts:
                with part.loading(imports.get(part.project)):
                    arms.append(part.create())
                links.append(_link(part, arms[-1], imports.get(part.project)))
        except OwnModelCall as call:
            raise ArmFailed(spec, f"cannot load: it {call}") from None
        except BaseException as error:
            let_signals_pass(error)
            raise ArmFailed(spec, f"cannot load: {blame(error)}") from None
        self._over_messages = [arm for arm in arms if isinstance(arm, MessagesArm)]
        self.rewrites_messages = bool(self._over_messages)
        parting = (at for at, a in enumerate(arms) if isinstance(a, MessagesArm) and not a.carries)
        end = next(parting, len(arms)) + 1
        self._links: Sequence[_Link] = links[:end]
        self._later = [_Carrying(link) for link in links[end:]]

    @property
    def warnings(self) -> list[str]:
        return [f"arm {self._spec.name} {arm.advice}" for arm in self._over_messages if arm.advice]

    def apply(self, context: Context, env: Env) -> tuple[Context, Context]:
        """What to carry forward, and what to send. They differ from the first plain arm on."""
        carried = context
        try:
            for link in self._links:
                carried, context = link(context, env)
            for later in self._later:
                context = later(context, env)
        except OwnModelCall as call:
            raise ArmFailed(self._spec, str(call), (env.turn, env.step)) from None
        except BaseException as error:
            let_signals_pass(error)
            what = str(error) if isinstance(error, InvalidResult) else f"raised {blame(error)}"
            raise ArmFailed(self._spec, what, (env.turn, env.step)) from None
        return carried, context


class _Carrying:
    """An arm that follows a plain one. It keeps its own work for as long as that only appends."""

    def __init__(self, link: _Link) -> None:
        self._link = link
        self._last: tuple[Context, Context] | None = None

    def __call__(self, context: Context, env: Env) -> Context:
        given = context
        if self._last:
            before, result = self._last
            if context.with_items(context.items[: len(before.items)]) == before:
                given = result.append(*context.items[len(before.items) :])
        carried, sent = self._link(given, env)
        self._last = context, carried
        return sent


def _link(part: ArmPart, arm: Transform | MessagesArm, imports: ProjectImports | None) -> _Link:
    """One step of the chain. A user's arm runs among its own modules, with no model of its own."""
    link = arm if isinstance(arm, MessagesArm) else partial(_carried, arm)
    if part.is_built_in:
        return link
    guard = ModelGuard(arm.trials_model if isinstance(arm, MessagesArm) else "env.complete")

    def guarded(context: Context, env: Env) -> tuple[Context, Context]:
        with guard.watching(), imports.in_use() if imports else nullcontext():
            return link(context, exempt(env))

    return guarded


def _carried(arm: Transform, given: Context, env: Env) -> tuple[Context, Context]:
    returned = arm(given, env)
    result = given if returned is given else _checked(given, resolved(returned))
    return result, result


def _checked(given: Context, returned: object) -> Context:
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
