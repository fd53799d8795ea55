"""The `format` number of a stored file."""

from outlast.errors import InputError
from outlast.inputs.numbers import parse_count


def check_format(data: object, readable: int, place: object, *, required: bool) -> None:
    """Call this before validation, which would only call a newer format's keys unknown."""
    default = None if required else readable
    found = data.get("format", default) if isinstance(data, dict) else default
    try:
        version = parse_count(found)
    except ValueError:
        version = 0
    if version > readable:
        fix = "A newer Outlast wrote it, so upgrade."
        raise InputError(f"{place}: this is format {version}, and we read {readable}. {fix}")
    if version != readable:
        raise InputError(f"{place}: {found!r} is not a format. Write {readable} as its `format`.")
