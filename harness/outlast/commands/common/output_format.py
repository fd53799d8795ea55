"""Chooses a report's format from the name of the file that it is written to."""

from collections.abc import Sequence
from pathlib import Path

from outlast.errors import InputError

_BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".markdown": "markdown",
    ".xml": "junit",
    # No --format gives these, and a table under such a name would not open.
    ".svg": "svg",
    ".pdf": "pdf",
    ".png": "png",
    ".xlsx": "xlsx",
}
_MAY_HOLD_SVG = (".svg", ".html", ".htm", ".xml", ".md", ".markdown")


def format_for(output: Path | None, formats: Sequence[str], *, chart: bool) -> str:
    """The format that the file's suffix stands for, or else the first of the command's formats."""
    suffix = output.suffix.lower() if output else ""
    if suffix not in _BY_SUFFIX or (chart and suffix in _MAY_HOLD_SVG):
        return formats[0]
    if chart:
        raise InputError(f"--output {output}: --chart draws SVG. Name a .svg file.")
    if _BY_SUFFIX[suffix] not in formats:
        usable = ", ".join(
            extension for extension, format in _BY_SUFFIX.items() if format in formats
        )
        raise InputError(
            f"--output {output}: this report cannot be written as {suffix}. End the name with "
            f"{usable} or .txt, or choose with --format {'|'.join(formats)}."
        )
    return _BY_SUFFIX[suffix]
