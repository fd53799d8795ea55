"""Loads one arm of an A+B chain, and creates an instance of it for each conversation."""

import atexit
import gc
import inspect
import pkgutil
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from outlast.bench.context.arm import Arm, Env
from outlast.bench.context.context import Context
from outlast.bench.external.program_file import Program
from outlast.bench.plugins.arm_settings import arguments_from, carry_of, inputs_of
from outlast.bench.plugins.arm_source import ArmSource
from outlast.bench.plugins.isolation.copying import deep_copy_or_share
from outlast.bench.plugins.isolation.imports import ProjectImports
from outlast.bench.plugins.isolation.model_guard import ModelGuard
from outlast.bench.plugins.messages.messages_arm import AdaptedArm, FunctionArm, MessagesArm
from outlast.errors import InputError, suggest
from outlast.llm.prompt.messages import digest

Transform = Callable[[Context, Env], Context]


@dataclass(frozen=True, eq=False)
class ArmObject:
    """An arm that was given from Python."""

    value: Any


@dataclass(frozen=True)
class ProgramHost:
    """What a filter or a proxy is told of its trial, and what is kept from it."""

    model: str
    key_variable: str | None
    """The variable that holds the provider's key, which the program must not get."""
    timeout: float
    """The run's --timeout, which shortens the default of a program file."""


@dataclass(frozen=True)
class ArmPart:
    """One arm of a chain: where its code is, and which settings it was given."""

    origin: ArmSource | ArmObject | Program | str
    """The arm's Python file, the arm itself, its program file, or the name of a module or of an
    entry point's target."""
    settings: tuple[tuple[str, Any], ...] = ()
    member: str = ""
    """The arm's name in that file or module, if one was given."""
    installed: bool = False
    """Whether the arm was named as a built-in arm or an entry point."""
    edits_at_server: bool = False
    """Whether the arm is a `ServerArm`, whose edits the trial's requests must ask for."""

    @property
    def is_built_in(self) -> bool:
        return self.installed and isinstance(self.origin, ArmSource)

    @property
    def program(self) -> Program | None:
        """The program file, if this arm is a filter, a proxy or an agent."""
        return self.origin if isinstance(self.origin, Program) else None

    @property
    def agent(self) -> Program | None:
        """The program file, if this arm is an agent."""
        return self.program if self.program and self.program.file.kind == "agent" else None

    @property
    def runs_foreign_python(self) -> bool:
        """Whether the arm runs a user's Python code in this process, which must be guarded."""
        return not (self.is_built_in or self.program)

    @property
    def project(self) -> Hashable:
        """A key shared by arms that import the same user modules, or None if there are none."""
        if self.is_built_in or isinstance(self.origin, ArmObject | Program):
            return None
        if isinstance(self.origin, str):
            return self.origin.partition(":")[0].partition(".")[0]
        return frozenset(self.origin.folder / root for root in self.origin.roots)

    @contextmanager
    def loading(self, imports: ProjectImports | None = None) -> Iterator[None]:
        """Guard and isolate the user's code while `load` or `create` runs.

        The user's modules are kept in `imports` if that is given, and are discarded otherwise.
        """
        with (
            ModelGuard().watching() if self.runs_foreign_python else nullcontext(),
            (imports or ProjectImports()).loading() if self.project else nullcontext(),
        ):
            yield

    def definition(self) -> Any:
        """Load the arm's class, function or instance for inspection outside any conversation."""
        with self.loading():
            return self.load()

    def load(self) -> Any:
        """Return the arm's class, function, instance or program. Call this within `loading`."""
        target = self._load_origin()
        if self.program:
            return target
        for name in filter(None, self.member.split(".")):
            if not hasattr(target, name):
                choices = (key for key, value in vars(target).items() if _is_public_arm(key, value))
                raise InputError(f"it defines no {name!r}. {suggest(name, choices)}")
            target = getattr(target, name)
        target = _default_arm_of(target) if inspect.ismodule(target) else target
        if not is_arm(target):
            raise InputError(
                f"a {type(target).__name__} is not an arm. Give a function or an Arm. For "
                "LangChain, write `arm = as_arm(middleware)`, with as_arm from "
                "outlast.adapters.langchain; outlast.adapters has pydantic_ai and openai_agents "
                "too."
            )
        return target

    def create(self) -> Transform | MessagesArm:
        """Return a new instance of the arm, with its settings, for one conversation."""
        definition = self.load()
        if isinstance(definition, AdaptedArm):
            return definition.start()
        definition = deep_copy_or_share(definition)
        settings = arguments_from(self.settings, definition)
        arm: Any
        if inspect.isclass(definition):
            arm = definition(**settings)
        elif settings and isinstance(definition, Arm):
            arm = replace(cast(Any, definition), **settings)  # Every Arm is a dataclass.
        else:
            arm = partial(definition, **settings)
        extra_inputs = inputs_of(arm)[1:]
        takes_llm = extra_inputs == ["llm"]
        if extra_inputs and not takes_llm:
            return cast(Transform, arm)
        return FunctionArm(arm, carry_of(arm), takes_llm=takes_llm)

    @property
    def digest(self) -> str:
        """A hash of the arm's code."""
        if isinstance(self.origin, ArmSource | Program):
            return self.origin.digest
        if isinstance(self.origin, ArmObject):
            return digest(_source_of(self.origin.value).encode())
        with self.loading():
            module = inspect.getmodule(self.load())
        return digest(Path(module.__file__).read_bytes()) if module and module.__file__ else ""

    def _load_origin(self) -> Any:
        if isinstance(self.origin, Program):
            return self.origin
        if self.is_built_in:
            return _executed_once(self.origin)
        # Other people's code may rely on a garbage collection at exit.
        atexit.unregister(gc.freeze)
        if isinstance(self.origin, ArmSource):
            return self.origin.execute()
        if isinstance(self.origin, ArmObject):
            return self.origin.value
        return pkgutil.resolve_name(self.origin.partition("[")[0].replace(" ", ""))


# A built-in arm keeps nothing in its globals, so trials may share them.
_executed_once = cache(ArmSource.execute)


def is_arm(value: object) -> bool:
    return callable(value) or isinstance(value, AdaptedArm)


def _is_public_arm(name: str, value: object) -> bool:
    return is_arm(value) and not name.startswith("_")


def _default_arm_of(module: Any) -> Any:
    """Return the module's `arm`, or else the only `Arm` class that it defines."""
    if is_arm(getattr(module, "arm", None)):
        return module.arm
    classes = [
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, Arm) and value.__module__ == module.__name__
    ]
    if len(classes) != 1:
        raise InputError(
            "no arm in it. Add :NAME to say which function it is, or define `def arm(messages)`, "
            "`def arm(context, env)` or one Arm class."
        )
    return classes[0]


def _source_of(arm: Any) -> str:
    """Return an arm's source code and scalar settings, as far as Python can recover them."""
    if isinstance(arm, partial):
        return _source_of(arm.func) + _scalars_as_text([*arm.args, *arm.keywords.values()])
    code = inspect.unwrap(arm)
    if not (inspect.isroutine(code) or inspect.isclass(code)):
        return _source_of(type(code)) + _scalars_as_text([*getattr(code, "__dict__", {}).values()])
    with suppress(OSError, TypeError):  # It was typed at a prompt, or is written in C.
        return f"{inspect.getsource(code)}{carry_of(arm)}"
    return ""


def _scalars_as_text(values: list[object]) -> str:
    return ascii([value for value in values if isinstance(value, str | int | float)])
