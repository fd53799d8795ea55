"""Snapshots an arm's file and the user's modules that it imports, so any worker can run them."""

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

from outlast.bench.plugins.isolation.imports import pin_sources
from outlast.llm.prompt.messages import digest


@dataclass(frozen=True)
class ArmSource:
    """The source code of an arm and of its project's modules, as it was when it was read."""

    folder: Path
    files: tuple[tuple[str, bytes], ...]
    """Each file's path within `folder`, and its contents. The arm's own file comes first."""
    digest: str
    roots: tuple[str, ...] = ()
    """The folders within `folder` that its imports start from."""
    package: str = ""
    """The package that the arm's relative imports start from."""

    @classmethod
    def read(cls, path: Path, roots: Sequence[Path] = (), package: str = "") -> Self:
        """Read the file at `path`, and every file under `roots` that it imports, at any depth.

        An import that leads to none of `roots` is taken to be of an installed library.
        """
        files: dict[Path, bytes] = {}
        queue = [Path(os.path.normpath(path.absolute()))]
        queue += _files_run_by_import(package, roots)
        for file in queue:
            if file not in files:
                files[file] = file.read_bytes()
                if roots:
                    queue += _imported_files(ast.parse(files[file], str(file)), file, roots)
        folder = Path(os.path.commonpath([*roots, *(file.parent for file in files)]))
        relative_files = tuple(
            (file.relative_to(folder).as_posix(), data) for file, data in files.items()
        )
        text = b"\0".join(data.replace(b"\r\n", b"\n") for data in files.values())
        relative_roots = tuple(root.relative_to(folder).as_posix() for root in roots)
        return cls(folder, relative_files, digest(text), relative_roots, package)

    def execute(self) -> ModuleType:
        """Run the arm's file as a new module. A user's arm needs `ProjectImports.loading`."""
        folder, code = _compiled(self)
        sys.path[:0] = [str(folder / root) for root in self.roots]
        pin_sources({str(folder / name): data for name, data in self.files[1:]})
        module = ModuleType(f"{self.package}.outlast_arm_{self.digest}".lstrip("."))
        module.__file__, module.__package__ = code.co_filename, self.package
        sys.modules[module.__name__] = module  # A dataclass looks its module up there.
        exec(code, module.__dict__)
        return module


def package_of(file: Path) -> tuple[Path, str]:
    """Return the folder that holds the file's outermost package, and the file's package name."""
    root = next(p for p in file.parents if not (p / "__init__.py").is_file() or p == p.parent)
    return root, ".".join(file.parent.relative_to(root).parts)


def module_file(name: str, root: Path) -> Path | None:
    """Return the file of the module or package `name` under `root`, if there is one."""
    place = root.joinpath(*name.split("."))
    candidates = (place / "__init__.py", place.with_suffix(".py"))
    return next((file for file in candidates if file.is_file()), None)


@cache
def _compiled(source: ArmSource) -> tuple[Path, CodeType]:
    """Return the folder to import from, and the compiled code of the arm's file.

    If the imported files on disk differ, as on another machine, a temporary copy is written.
    """
    folder = source.folder
    (name, data), *others = source.files
    if not all((folder / n).is_file() and (folder / n).read_bytes() == d for n, d in others):
        folder = Path(tempfile.mkdtemp(prefix="outlast-arm-"))  # The originals are not here.
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for relative, contents in source.files:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(contents)
    return folder, compile(data, folder / name, "exec", dont_inherit=True)


def _imported_files(tree: ast.AST, file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            search_folders, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            search_folders = file.parents[node.level - 1 : node.level] if node.level else roots
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            yield from _files_run_by_import(name, search_folders)


def _files_run_by_import(name: str, search_folders: Sequence[Path]) -> list[Path]:
    """Return the files that importing `name` runs, from the first folder that has any."""
    parts = [part for part in name.split(".") if part]
    if parts[:1] == ["outlast"]:
        return []
    modules = [".".join(parts[: end + 1]) for end in range(len(parts))]
    for folder in search_folders:
        if files := [file for module in modules if (file := module_file(module, folder))]:
            return files
    return []
