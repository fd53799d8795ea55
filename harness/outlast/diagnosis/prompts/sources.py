"""Finding the prompts, and which of them are copies of each other."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.folders import is_run
from outlast.io.read.text import read_text
from outlast.io.write.saving import make_private_folder, save, write_failure
from outlast.io.write.terminal import warn
from outlast.logs.requests.runs import read_trial

Prompts = dict[str, str]
"""Texts by their file names."""

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_FENCES = ("```", "~~~")


def read_prompts(folder: Path, arm: str | None = None) -> Prompts:
    """Every text file under `folder`. Of a run folder, each conversation's first request."""
    if is_run(folder):
        prompts = _of_run(folder, arm)
    elif arm is not None:
        raise InputError(f"--arm: {folder} is not a run folder. Leave the flag out.")
    elif folder.is_dir():
        prompts = _of_files(folder)
    else:
        problem = "this is a file" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}. Name a folder with one prompt to a file.")
    if not prompts:
        raise InputError(f"{folder}: no prompts here. Save one prompt to a file, as text.")
    return prompts


def save_prompts(prompts: Prompts, folder: Path) -> None:
    try:
        make_private_folder(folder)
        if any(folder.iterdir()):
            raise InputError(f"--out {folder}: this folder is not empty. Name a new one.")
        for name, text in prompts.items():
            for inner in reversed(Path(name).parents):
                make_private_folder(folder / inner)
            save(folder / name, [encoded(text)], private=True)
    except OSError as error:
        raise write_failure(f"--out {folder}", error, "Choose another place.") from None


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def group_names(prompts: Prompts, by: str) -> dict[str, list[str]]:
    """The file names of each group. `by` is heading, folder or name."""
    paths = {name: PurePosixPath(name) for name in prompts}
    if by == "folder":
        keys = {name: str(path.parent) for name, path in paths.items()}
    elif by == "name":
        keys = {name: re.sub(r"[\W_]*\d+\W*$", "", path.stem) for name, path in paths.items()}
    else:
        keys = _titles(prompts)
    groups = defaultdict(list)
    for name, key in keys.items():
        groups[key].append(name)
    return dict(groups)


def _titles(prompts: Prompts) -> dict[str, str]:
    """The first heading. If all open with the same one, their titles have been moved down."""
    headings = {name: list(_headings(text)) for name, text in prompts.items()}
    titles = {
        name: found[0][1] if found else prompts[name].strip().split("\n", 1)[0].strip()
        for name, found in headings.items()
    }
    if len(set(titles.values())) > 1 or not all(headings.values()):
        return titles
    return {name: min(found, key=lambda heading: heading[0])[1] for name, found in headings.items()}


def _headings(text: str) -> Iterator[tuple[int, str]]:
    fenced = False
    for line in text.split("\n"):
        fenced ^= line.lstrip().startswith(_FENCES)
        if not fenced and (found := _HEADING.match(line)):
            yield len(found[1]), found[2].strip()


def _of_files(folder: Path) -> Prompts:
    prompts: Prompts = {}
    size = 0
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if not path.is_file() or any(part.startswith(".") for part in name.parts):
            continue
        try:
            text = read_text(path)
        except InputError as error:
            warn(f"{error} It is left out.")
            continue
        if (size := size + len(text)) > limits.LOG_BYTES:
            raise InputError(f"{folder}: holds over {limits.LOG_BYTES:,} characters. Split it.")
        if text.strip():
            prompts[name.as_posix()] = text
    return prompts


def _of_run(folder: Path, arm: str | None) -> Prompts:
    openings = [exchange.request for exchange in read_trial(folder, arm) if exchange.link is None]
    width = len(str(len(openings)))
    return {
        f"prompt-{number:0{width}}.md": "\n\n".join(
            filter(None, (m.text for m in request.messages))
        )
        for number, request in enumerate(openings, 1)
    }
