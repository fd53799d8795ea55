"""An arm's file and the user's modules that it imports, as bytes that can travel."""

import ast
import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Self

from outlast.bench.plugins.imports import pin_sources
from outlast.llm.prompt.messages import digest


@dataclass(frozen=True)
class ArmSource:
    folder: Path
    files: tuple[tuple[str, bytes], ...]
    """By path within `folder`. The arm's own comes first."""
    digest: str
    roots: tuple[str, ...] = ()
    """The folders within `folder` that its imports start from."""
    package: str = ""
    """For its relative imports."""

    @classmethod
    def read(cls, path: Path, roots: Sequence[Path] = (), package: str = "") -> Self:
        """Imports that lead to none of `roots` are of installed libraries."""
        files: dict[Path, bytes] = {}
        waiting = [Path(os.path.normpath(path.absolute()))]
        waiting += _along(package, roots)
        for file in waiting:
            if file not in files:
                files[file] = file.read_bytes()
                if roots:
                    waiting += _imported(ast.parse(files[file], str(file)), file, roots)
        folder = Path(os.path.commonpath([*roots, *(file.parent for file in files)]))
        named = tuple((file.relative_to(folder).as_posix(), data) for file, data in files.items())
        text = b"\0".join(data.replace(b"\r\n", b"\n") for data in files.values())
        within = tuple(root.relative_to(folder).as_posix() for root in roots)
        return cls(folder, named, digest(text), within, package)

    def execute(self) -> ModuleType:
        """The arm's file as a new module. A user's is executed within `Imports.loading`."""
        folder, code = _compiled(self)
        sys.path[:0] = [str(folder / root) for root in self.roots]
        pin_sources({str(folder / name): data for name, data in self.files[1:]})
        module = ModuleType(f"{self.package}.outlast_arm_{self.digest}".lstrip("."))
        module.__file__, module.__package__ = code.co_filename, self.package
        sys.modules[module.__name__] = module  # dataclasses look their module up
        exec(code, module.__dict__)
        return module


def package_of(file: Path) -> tuple[Path, str]:
    """The folder that holds the file's outermost package, and the name of its own."""
    root = next(p for p in file.parents if not (p / "__init__.py").is_file() or p == p.parent)
    return root, ".".join(file.parent.relative_to(root).parts)


def module_file(name: str, root: Path) -> Path | None:
    place = root.joinpath(*name.split("."))
    return next(filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py"))), None)


@cache
def _compiled(source: ArmSource) -> tuple[Path, CodeType]:
    folder = source.folder
    (name, data), *others = source.files
    if not all((folder / n).is_file() and (folder / n).read_bytes() == d for n, d in others):
        folder = Path(tempfile.mkdtemp(prefix="outlast-arm-"))  # this is another machine
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for relative, contents in source.files:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(contents)
    return folder, compile(data, folder / name, "exec", dont_inherit=True)


def _imported(tree: ast.AST, file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            homes, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            homes = file.parents[node.level - 1 : node.level] if node.level else roots
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            yield from _along(name, homes)


def _along(name: str, homes: Sequence[Path]) -> list[Path]:
    """The files that importing `name` runs, from the first of `homes` that has any."""
    parts = [part for part in name.split(".") if part]
    names = [".".join(parts[: end + 1]) for end in range(len(parts))]
    found = ([file for each in names if (file := module_file(each, home))] for home in homes)
    return [] if parts[:1] == ["outlast"] else next(filter(None, found), [])
