"""An arm's file and the modules beside it that it imports, as bytes that can travel."""

import ast
import atexit
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Self

from outlast.plugins.quiet import arms_print_to_stderr
from outlast.wire.messages import digest


@dataclass(frozen=True)
class ArmSource:
    folder: Path
    files: tuple[tuple[str, bytes], ...]
    """By path within `folder`. The arm's own comes first."""

    @classmethod
    def read(cls, path: Path) -> Self:
        folder = path.absolute().parent
        files: dict[str, bytes] = {}
        waiting = [folder / path.name]
        for file in waiting:
            if (name := file.relative_to(folder).as_posix()) not in files:
                files[name] = file.read_bytes()
                waiting += _imported(ast.parse(files[name], str(file)), file, folder)
        return cls(folder, tuple(files.items()))

    @property
    def digest(self) -> str:
        return digest(b"\0".join(data.replace(b"\r\n", b"\n") for _, data in self.files))

    def execute(self) -> ModuleType:
        """A new module each time, so that its globals are not shared between trials."""
        code = _compiled(self)
        module = ModuleType(f"outlast_arm_{self.digest}")
        module.__file__ = code.co_filename
        sys.modules[module.__name__] = module  # dataclasses look their module up
        with arms_print_to_stderr():
            exec(code, module.__dict__)
        return module


@cache
def _compiled(source: ArmSource) -> CodeType:
    folder = source.folder
    (name, data), *beside = source.files
    if not all((folder / n).is_file() and (folder / n).read_bytes() == d for n, d in beside):
        folder = Path(tempfile.mkdtemp(prefix="outlast-arm-"))  # this is another machine
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for relative, contents in source.files:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(contents)
    if beside:
        sys.path.insert(0, str(folder))
    return compile(data, folder / name, "exec", dont_inherit=True)


def _imported(tree: ast.AST, file: Path, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            home, names = folder, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.relative_to(folder).parts):
            home = file.parents[node.level - 1] if node.level else folder
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            place = home
            for part in filter(None, name.split(".")):
                place /= part
                yield from filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py")))
