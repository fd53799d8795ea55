"""One arm of an A+B chain: where its code is, and how a conversation gets an instance of it."""

import atexit
import gc
import inspect
import pkgutil
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from outlast.bench.context.arm import Arm, Env
from outlast.bench.context.context import Context
from outlast.bench.plugins.arm_settings import arguments_from, carry_of, inputs_of
from outlast.bench.plugins.arm_source import ArmSource
from outlast.bench.plugins.copying import own_copy
from outlast.bench.plugins.imports import ProjectImports
from outlast.bench.plugins.messages_arm import AdaptedArm, FunctionArm, MessagesArm
from outlast.bench.plugins.model_guard import ModelGuard
from outlast.errors import InputError, suggest
from outlast.llm.prompt.messages import digest

Transform = Callable[[Context, Env], Context]


@dataclass(frozen=True, eq=False)
class ArmObject:
    """An arm that was given from Python."""

    value: Any


@dataclass(frozen=True)
class ArmPart:
    origin: ArmSource | ArmObject | str
    """Its file, itself, or what to import: a module, or the target of an entry point."""
    settings: tuple[tuple[str, Any], ...] = ()
    member: str = ""
    """Its name in that file or module, if one was given."""
    installed: bool = False
    """Whether it was named as a built-in arm or an entry point."""

    @property
    def is_built_in(self) -> bool:
        return self.installed and isinstance(self.origin, ArmSource)

    @property
    def project(self) -> Hashable:
        """Where it imports the user's modules from, or None if it is not loaded from them."""
        if self.is_built_in or isinstance(self.origin, ArmObject):
            return None
        if isinstance(self.origin, str):
            return self.origin.partition(":")[0].partition(".")[0]
        return frozenset(self.origin.folder / root for root in self.origin.roots)

    @contextmanager
    def loading(self, imports: ProjectImports | None = None) -> Iterator[None]:
        """Surrounds `load` and `create`. The user's modules go into `imports`, or are let go."""
        with (
            nullcontext() if self.is_built_in else ModelGuard().watching(),
            (imports or ProjectImports()).loading() if self.project else nullcontext(),
        ):
            yield

    def definition(self) -> Any:
        """The class, function or instance, to be looked at outside any conversation."""
        with self.loading():
            return self.load()

    def load(self) -> Any:
        """The class, function or instance."""
        found = self._loaded()
        for name in filter(None, self.member.split(".")):
            if not hasattr(found, name):
                own = (key for key, value in vars(found).items() if _is_offered(key, value))
                raise InputError(f"it defines no {name!r}. {suggest(name, own)}")
            found = getattr(found, name)
        found = _arm_in(found) if inspect.ismodule(found) else found
        if not is_arm(found):
            raise InputError(
                f"a {type(found).__name__} is no arm. Give a function or an Arm. For LangChain, "
                "write `arm = as_arm(middleware)`, with as_arm from outlast.adapters.langchain; "
                "outlast.adapters has pydantic_ai and openai_agents too."
            )
        return found

    def create(self) -> Transform | MessagesArm:
        definition = self.load()
        if isinstance(definition, AdaptedArm):
            return definition.start()
        definition, settings = own_copy(definition), arguments_from(self.settings, definition)
        if inspect.isclass(definition):
            make: Any = definition
        else:
            make = partial(
                replace if settings and isinstance(definition, Arm) else partial, definition
            )
        arm = make(**settings)
        _, *more = inputs_of(arm)
        transform: Transform = arm
        return (
            transform if more and more != ["llm"] else FunctionArm(arm, carry_of(arm), bool(more))
        )

    @property
    def digest(self) -> str:
        if isinstance(self.origin, ArmSource):
            return self.origin.digest
        if isinstance(self.origin, ArmObject):
            return digest(_source_of(self.origin.value).encode())
        with self.loading():
            module = inspect.getmodule(self.load())
        return digest(Path(module.__file__).read_bytes()) if module and module.__file__ else ""

    def _loaded(self) -> Any:
        if self.is_built_in:
            return _executed_once(self.origin)
        atexit.unregister(gc.freeze)  # other people's code may count on a collection at exit
        if isinstance(self.origin, ArmSource):
            return self.origin.execute()
        if isinstance(self.origin, ArmObject):
            return self.origin.value
        return pkgutil.resolve_name(self.origin.partition("[")[0].replace(" ", ""))


# A built-in arm keeps nothing in its globals, so trials may share them.
_executed_once = cache(ArmSource.execute)


def is_arm(value: object) -> bool:
    return callable(value) or isinstance(value, AdaptedArm)


def _is_offered(name: str, value: object) -> bool:
    return is_arm(value) and not name.startswith("_")


def _arm_in(module: Any) -> Any:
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
    """Its code and its simple settings, as far as Python can tell them."""
    if isinstance(arm, partial):
        return _source_of(arm.func) + _simple([*arm.args, *arm.keywords.values()])
    code = inspect.unwrap(arm)
    if not (inspect.isroutine(code) or inspect.isclass(code)):
        return _source_of(type(code)) + _simple([*getattr(code, "__dict__", {}).values()])
    with suppress(OSError, TypeError):  # typed at a prompt, or written in C
        return f"{inspect.getsource(code)}{carry_of(arm)}"
    return ""


def _simple(values: list[object]) -> str:
    return ascii([value for value in values if isinstance(value, str | int | float)])
