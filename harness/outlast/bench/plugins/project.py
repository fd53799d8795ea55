"""Telling the modules of the user's project from those of installed libraries."""

import os
import sys
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path
from types import ModuleType

_STANDARD_LIBRARY = (Path(os.__file__).parent, Path(sys.base_prefix, "DLLs"))
_NEVER_RELOADED = ("outlast", "__main__", "__mp_main__")
_libraries: set[str] = set()
"""The names that are known to be no part of the project, since there are thousands to look at."""


def project_modules() -> list[str]:
    """The names in `sys.modules` that belong to the user's project, wherever its files are."""
    unknown = set(sys.modules) - _libraries
    found = [name for name in unknown if _is_the_users(name, sys.modules.get(name))]
    _libraries.update(name for name in unknown.difference(found) if name in sys.modules)
    return found


@cache
def is_in_site_packages(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def _is_the_users(name: str, module: object) -> bool:
    if name.partition(".")[0] in _NEVER_RELOADED or not issubclass(type(module), ModuleType):
        return False
    held = object.__getattribute__(module, "__dict__")  # `vars` would make a lazy module load
    if isinstance(file := held.get("__file__"), str):
        # A module that a library makes up, such as torch.ops, may name a file that is not there.
        return not _is_installed(file) and (Path(file).is_absolute() or Path(file).exists())
    spec = held.get("__spec__")  # a namespace package has folders, and no file
    try:
        folders = [*(getattr(spec, "submodule_search_locations", None) or ())]
    except KeyError:  # its parent package has been removed
        return False
    return bool(folders) and not any(map(_is_installed, folders))


@cache
def _is_installed(place: str) -> bool:
    path = Path(place)
    if is_in_site_packages(place) or any(map(path.is_relative_to, _STANDARD_LIBRARY)):
        return True
    # This finds what `pip install --target` has put in a folder of any name.
    return any(path in _installed_in(folder) for folder in path.parents)


@cache
def _installed_in(folder: Path) -> set[Path]:
    """The files that installers have recorded in `folder`. An editable project's are not listed."""
    records = (Distribution.at(each.parent) for each in folder.glob("*.dist-info/RECORD"))
    return {folder / file for record in records for file in record.files or ()}
