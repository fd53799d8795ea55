"""Applies an arm, or an A+B chain of arms, to a conversation and checks what each returns.

An arm yields two contexts: the one to send, and the one to carry forward as the history of the next
call. A stateless arm over messages changes only the one to send.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context, Tool
from outlast.bench.context.items import Item
from outlast.bench.context.system import Section
from outlast.bench.plugins.arm_errors import describe_exception, let_signals_pass
from outlast.bench.plugins.arm_part import ArmPart, ProgramHost, Transform
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.plugins.awaiting import resolved
from outlast.bench.plugins.isolation.imports import ProjectImports
from outlast.bench.plugins.isolation.model_guard import ModelGuard, OwnModelCall, exempt
from outlast.bench.plugins.messages.message_view import InvalidResult
from outlast.bench.plugins.messages.messages_arm import MessagesArm
from outlast.llm.prompt.messages import Message, shared_length
from outlast.llm.prompt.usage import Usage

if TYPE_CHECKING:
    from outlast.bench.plugins.programs.program_arm import ProgramArm

_Link = Callable[[Context, Env], tuple[Context, Context]]
"""One arm of a chain. It returns the context to carry forward and the context to send."""


class ArmFailed(BaseException):
    """An arm could not load, raised an error or broke a rule.

    This is not an `Exception`, so that an arm's own `except` cannot swallow it.
    """

    def __init__(self, arm: ArmSpec, problem: str, at: tuple[int, int] | None = None) -> None:
        where = f" (turn {at[0]}, step {at[1]})" if at else ""
        super().__init__(f"arm {arm.name} {problem}{where}")


class Chain:
    """The instances of a chain's arms that serve one conversation.

    A chain with a filter or a proxy needs a `host`, and must be closed.
    """

    def __init__(self, spec: ArmSpec, host: ProgramHost | None = None) -> None:
        self._spec = spec
        self.programs: list[ProgramArm] = []
        # Parts from one project share its modules, as they would in the user's own program.
        imports = {part.project: ProjectImports() for part in spec.parts if part.project}
        arms: list[Transform | MessagesArm] = []
        links = []
        try:
            for part in spec.parts:
                if part.program:
                    self.programs.append(_program_arm(part, host, is_last=part is spec.parts[-1]))
                    arms.append(self.programs[-1])
                else:
                    with part.loading(imports.get(part.project)):
                        arms.append(part.create())
                links.append(_make_link(part, arms[-1], imports.get(part.project)))
        except OwnModelCall as call:
            raise ArmFailed(spec, f"cannot load: it {call}") from None
        except BaseException as error:
            let_signals_pass(error)
            raise ArmFailed(spec, f"cannot load: {describe_exception(error)}") from None
        self._messages_arms = [arm for arm in arms if isinstance(arm, MessagesArm)]
        self.rewrites_messages = bool(self._messages_arms)
        # Only the arms up to the first stateless one decide what the conversation carries forward.
        stateless = (
            index
            for index, arm in enumerate(arms)
            if isinstance(arm, MessagesArm) and not arm.carries
        )
        end = next(stateless, len(arms)) + 1
        self._links: Sequence[_Link] = links[:end]
        self._stateful_links = [_StatefulLink(link) for link in links[end:]]

    @property
    def warnings(self) -> list[str]:
        """The advice that the arms' behaviour so far has prompted, for their author."""
        return [f"arm {self._spec.name} {arm.advice}" for arm in self._messages_arms if arm.advice]

    def apply(self, context: Context, env: Env) -> tuple[Context, Context]:
        """Run each arm in turn, and return the context to carry forward and the one to send."""
        carried = context
        try:
            for link in self._links:
                carried, context = link(context, env)
            for stateful_link in self._stateful_links:
                context = stateful_link(context, env)
        except OwnModelCall as call:
            raise ArmFailed(self._spec, str(call), (env.turn, env.step)) from None
        except BaseException as error:
            raise self._failure(error, env) from None
        return carried, context

    def note_answer(self, reply: Message, usage: Usage, env: Env) -> None:
        """Pass the model's answer back through the chain's programs, from the last to the first."""
        try:
            for program in reversed(self.programs):
                program.note_answer(reply, usage, env)
        except Exception as error:
            raise self._failure(error, env) from None

    def close(self) -> None:
        """End the chain's programs."""
        for program in self.programs:
            program.close()

    def _failure(self, error: BaseException, env: Env) -> ArmFailed:
        """Return the error that ends the trial, for what an arm raised."""
        let_signals_pass(error)
        has_own_message = isinstance(error, InvalidResult)
        problem = str(error) if has_own_message else f"raised {describe_exception(error)}"
        return ArmFailed(self._spec, problem, (env.turn, env.step))


class _StatefulLink:
    """Keeps the history of an arm that comes after a stateless one.

    The conversation does not carry this arm's result, so it is kept here, and reused for as long as
    the arm's input only grows at its end.
    """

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


def _program_arm(part: ArmPart, host: ProgramHost | None, is_last: bool) -> "ProgramArm":
    """Return the arm that runs a filter or a proxy. Its module is slow to import."""
    assert part.program and host and not part.agent, "Only a trial may start a filter or a proxy."
    if part.program.file.kind == "filter":
        from outlast.bench.plugins.programs.filter_arm import FilterArm

        return FilterArm(part.program, dict(part.settings), host)
    from outlast.bench.plugins.programs.proxy_arm import ProxyArm

    return ProxyArm(part.program, dict(part.settings), host, is_last=is_last)


def _make_link(
    part: ArmPart, arm: Transform | MessagesArm, imports: ProjectImports | None
) -> _Link:
    """Wrap an arm as a link. A user's arm gets its own modules, and a guard on model calls."""
    link = arm if isinstance(arm, MessagesArm) else partial(_apply_transform, arm)
    if not part.runs_foreign_python:
        return link
    guard = ModelGuard(arm.trials_model if isinstance(arm, MessagesArm) else "env.complete")

    def guarded(context: Context, env: Env) -> tuple[Context, Context]:
        with guard.watching(), imports.in_use() if imports else nullcontext():
            return link(context, exempt(env))

    return guarded


def _apply_transform(arm: Transform, given: Context, env: Env) -> tuple[Context, Context]:
    returned = arm(given, env)
    result = given if returned is given else _validate_result(given, resolved(returned))
    return result, result


def _validate_result(given: Context, returned: object) -> Context:
    """Return an arm's result if it is a well-formed `Context`, or raise `InvalidResult`."""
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
