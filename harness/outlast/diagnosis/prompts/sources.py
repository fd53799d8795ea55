"""Reads and saves a folder of prompts, and groups those that are copies of each other."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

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
    """Return every text file under `folder`, or each conversation's first request in a run."""
    if is_run(folder):
        prompts = _read_first_requests(folder, arm)
    elif arm is not None:
        raise InputError(f"--arm: {folder} is not a run folder. Leave the flag out.")
    elif folder.is_dir():
        prompts = _read_files(folder)
    else:
        problem = "this is a file" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}. Name a folder with one prompt to a file.")
    if not prompts:
        raise InputError(f"{folder}: no prompts here. Save one prompt to a file, as text.")
    return prompts


def save_prompts(prompts: Prompts, folder: Path) -> None:
    """Write each prompt to a private file in `folder`, which must be new or empty."""
    try:
        make_private_folder(folder)
        if any(folder.iterdir()):
            raise InputError(f"--out {folder}: this folder is not empty. Name a new one.")
        for name, text in prompts.items():
            for subfolder in reversed(Path(name).parents):
                make_private_folder(folder / subfolder)
            save(folder / name, [encoded(text)], private=True)
    except OSError as error:
        raise write_failure(f"--out {folder}", error, "Choose another place.") from None


def encoded(text: str) -> bytes:
    """Return `text` as UTF-8, allowing the lone surrogates that JSON may hold."""
    return text.encode(errors="surrogatepass")


def group_names(prompts: Prompts, by: str) -> dict[str, list[str]]:
    """Return the file names in each group of copies.

    `by` says what copies have in common: their `heading`, their `folder`, or their `name` without
    its final number.
    """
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


class _MarkdownHeading(NamedTuple):
    level: int
    text: str


def _titles(prompts: Prompts) -> dict[str, str]:
    """Return each prompt's title, which is its first heading, or else its first line.

    If all prompts open with the same heading, shared text has been moved above their titles. The
    title is then the first heading of the highest level.
    """
    headings = {name: list(_headings(text)) for name, text in prompts.items()}
    titles = {}
    for name, text in prompts.items():
        if headings[name]:
            titles[name] = headings[name][0].text
        else:
            titles[name] = text.strip().split("\n", 1)[0].strip()
    if len(set(titles.values())) > 1 or not all(headings.values()):
        return titles
    return {name: min(headings[name], key=lambda heading: heading.level).text for name in prompts}


def _headings(text: str) -> Iterator[_MarkdownHeading]:
    """Yield the Markdown headings of `text` that are outside code blocks."""
    in_code_block = False
    for line in text.split("\n"):
        if line.lstrip().startswith(_FENCES):
            in_code_block = not in_code_block
        if not in_code_block and (match := _HEADING.match(line)):
            yield _MarkdownHeading(level=len(match[1]), text=match[2].strip())


def _read_files(folder: Path) -> Prompts:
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
        size += len(text)
        if size > limits.LOG_BYTES:
            raise InputError(f"{folder}: holds over {limits.LOG_BYTES:,} characters. Split it.")
        if text.strip():
            prompts[name.as_posix()] = text
    return prompts


def _read_first_requests(folder: Path, arm: str | None) -> Prompts:
    first_requests = [
        exchange.request for exchange in read_trial(folder, arm) if exchange.link is None
    ]
    digits = len(str(len(first_requests)))
    return {
        f"prompt-{number:0{digits}}.md": "\n\n".join(
            message.text for message in request.messages if message.text
        )
        for number, request in enumerate(first_requests, 1)
    }
