"""Writing a file whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from outlast.errors import CutShort, InputError, OutlastError

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
_DESCRIPTOR_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")


def save(path: Path, chunks: Iterable[bytes]) -> None:
    """A link is followed, and a file that is replaced keeps its permissions."""
    target = Path(os.path.realpath(path))
    if is_stream(path) or (target.exists() and not os.access(target.parent, os.W_OK)):
        data = b"".join(chunks)  # no draft can stand beside it
        with path.open("ab" if is_stream(path) else "wb") as stream:
            stream.write(data)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".outlast-{uuid.uuid4().hex[:12]}")
    try:
        with draft.open("xb") as file:
            _take_permissions(target, draft)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        try:
            draft.replace(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(draft, target)  # it is mounted by itself, as in a container
    finally:
        draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """A device, a pipe, or a name such as /dev/stdout for a file that the shell holds open."""
    is_descriptor = str(path.parent) in _DESCRIPTOR_FOLDERS
    return os.access(path, os.F_OK) and (is_descriptor or not path.is_file())


def write_failure(place: object, error: OSError, fix: str) -> OutlastError:
    """A full disk cuts the work short. Anything else is a bad destination, and `fix` mends it."""
    if error.errno in DISK_FAULTS:
        return CutShort(f"{place}: cannot write: {error.strerror}. Make room, and try again.")
    return InputError(f"{place}: cannot write: {error.strerror}. {fix}")


def _take_permissions(target: Path, draft: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):
        shutil.copymode(target, draft)
        if hasattr(os, "chown"):
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)
