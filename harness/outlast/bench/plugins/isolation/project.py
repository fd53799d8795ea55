"""Distinguishes the modules of the user's project from those of installed libraries."""

import os
import sys
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path
from types import ModuleType

_STANDARD_LIBRARY = (Path(os.__file__).parent, Path(sys.base_prefix, "DLLs"))
_NEVER_RELOADED = ("outlast", "__main__", "__mp_main__")
_libraries: set[str] = set()
"""The modules known to be outside the project. They are cached because there are thousands."""


def project_modules() -> list[str]:
    """Return the names in `sys.modules` that belong to the user's project, wherever it lies."""
    unknown = set(sys.modules) - _libraries
    in_project = [name for name in unknown if _is_project_module(name, sys.modules.get(name))]
    _libraries.update(name for name in unknown.difference(in_project) if name in sys.modules)
    return in_project


@cache
def is_in_site_packages(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def _is_project_module(name: str, module: object) -> bool:
    if name.partition(".")[0] in _NEVER_RELOADED or not issubclass(type(module), ModuleType):
        return False
    # Calling `vars` would make a lazy module load.
    namespace = object.__getattribute__(module, "__dict__")
    if isinstance(file := namespace.get("__file__"), str):
        # A module that a library makes up, such as torch.ops, may name a file that is not there.
        return not _is_installed(file) and (_is_absolute(file) or Path(file).exists())
    spec = namespace.get("__spec__")  # A namespace package has folders, and no file.
    try:
        folders = [*(getattr(spec, "submodule_search_locations", None) or ())]
    except KeyError:  # Its parent package has been removed.
        return False
    return bool(folders) and not any(map(_is_installed, folders))


@cache
def _is_absolute(file: str) -> bool:
    """This is cached because it is asked of every project module, at every call of an arm."""
    return Path(file).is_absolute()


@cache
def _is_installed(location: str) -> bool:
    path = Path(location)
    if is_in_site_packages(location) or any(map(path.is_relative_to, _STANDARD_LIBRARY)):
        return True
    # This finds what `pip install --target` has put in a folder of any name.
    return any(path in _installed_in(folder) for folder in path.parents)


@cache
def _installed_in(folder: Path) -> set[Path]:
    """Return the files that installers have recorded in `folder`, which omits editable projects."""
    records = (Distribution.at(record.parent) for record in folder.glob("*.dist-info/RECORD"))
    return {folder / file for record in records for file in record.files or ()}
