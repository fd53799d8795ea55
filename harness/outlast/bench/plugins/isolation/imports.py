"""Gives each conversation its own copy of the user's modules that its arm imports.

Python has one `sys.modules` and one `sys.path`. While an arm runs, they hold its conversation's
project modules and folders, and afterwards the calling program's again. Installed libraries stay.

In a live run, the arms of several conversations run at once, and must not wait for each other's
model calls. So each import also puts the importing code's own modules in place, under a lock.
"""

import builtins
import importlib
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from outlast.bench.plugins.isolation.project import is_in_site_packages, project_modules


class ProjectImports:
    """The project modules and the search path of one conversation, or of the calling program."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.path: list[str] = []
        self.sources: dict[str, bytes] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Put these modules in place while an arm is called. Other arms may run meanwhile."""
        _switcher.enter(self)
        try:
            yield
        finally:
            _switcher.leave(self)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Put these modules in place while an arm loads, and lock all others out."""
        with _switcher.lock, self.in_use():
            yield


def pin_sources(sources: Mapping[str, bytes]) -> None:
    """Have the arm that is loading import these files as they were read, even if edited since."""
    _switcher.current.sources.update(sources)


class _ModuleSwitcher:
    """Tracks whose modules are in `sys.modules`, and exchanges them."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.current = self._program = ProjectImports()
        self._running: list[ProjectImports] = []
        self._hooks = ExitStack()

    def enter(self, imports: ProjectImports) -> None:
        with self.lock:
            if not self._running:
                self._hooks.enter_context(self._import_hooks())
            self._running.append(imports)
            self._switch_to(imports)

    def leave(self, imports: ProjectImports) -> None:
        with self.lock:
            self._running.remove(imports)
            self._switch_to(self._running[-1] if self._running else self._program)
            if not self._running:
                self._hooks.close()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module whose source is pinned. Python calls this through `sys.meta_path`."""
        sources = self.current.sources
        spec = PathFinder.find_spec(name, path, target) if sources else None
        if not spec or spec.origin not in sources:
            return None
        spec.loader = _PinnedLoader(name, spec.origin, sources[spec.origin])
        return spec

    def _switch_to(self, imports: ProjectImports) -> None:
        if imports is self.current:
            return
        leaving, self.current = self.current, imports
        leaving.modules = {name: sys.modules.pop(name) for name in project_modules()}
        # A namespace package may be shared with a library, and holds its children as attributes.
        for parent, child, _ in _children_of_libraries(leaving.modules):
            vars(parent).pop(child, None)
        for parent, child, module in _children_of_libraries(imports.modules):
            setattr(parent, child, module)
        sys.modules.update(imports.modules)
        leaving.path = sys.path
        path = imports.path or [*self._program.path]
        # A library that adds a folder of its own does so only once, so that folder has to stay.
        path += [entry for entry in sys.path if entry not in path and is_in_site_packages(entry)]
        # The list is replaced, not edited, since another thread may be iterating over it.
        sys.path = path

    @contextmanager
    def _import_hooks(self) -> Iterator[None]:
        """Route `import` statements and `importlib.import_module` through `_importing`."""
        original_import, original_import_module = builtins.__import__, importlib.import_module

        def hooked_import(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> ModuleType:
            with self._importing(globals or sys._getframe(1).f_globals):
                return original_import(name, globals, *args, **kwargs)

        def hooked_import_module(name: str, package: str | None = None) -> ModuleType:
            with self._importing(sys._getframe(1).f_globals):
                return original_import_module(name, package)

        builtins.__import__, importlib.import_module = hooked_import, hooked_import_module
        # The finder is never removed, as that could make another thread's search skip a finder.
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            importlib.import_module = original_import_module
            if builtins.__import__ is hooked_import:  # A library may have added its own hook.
                builtins.__import__ = original_import

    def _importing(self, namespace: dict[str, Any]) -> AbstractContextManager[None]:
        """Put in place the modules that belong with the code whose globals are `namespace`."""
        name = namespace.get("__name__", "")
        if name == "__main__":
            return self._switched_to(self._program)
        for imports in (*self._running, self._program):
            if getattr(imports.modules.get(name), "__dict__", None) is namespace:
                return self._switched_to(imports)
        return nullcontext()  # The importer is a library, or is itself still being imported.

    @contextmanager
    def _switched_to(self, imports: ProjectImports) -> Iterator[None]:
        with self.lock:
            before = self.current
            self._switch_to(imports)
            try:
                yield
            finally:
                imports.modules = {name: sys.modules[name] for name in project_modules()}
                self._switch_to(before)


_switcher = _ModuleSwitcher()


def _children_of_libraries(
    modules: Mapping[str, ModuleType],
) -> Iterator[tuple[ModuleType, str, ModuleType]]:
    """Yield (parent, attribute name, module) for each module inside a library's package."""
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        if parent in sys.modules:
            yield sys.modules[parent], child, module


class _PinnedLoader(SourceFileLoader):
    """Loads a module from the bytes that were read earlier, whatever its file now holds."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        return _compiled(self._source, self.path)


@lru_cache(maxsize=4096)
def _compiled(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)
