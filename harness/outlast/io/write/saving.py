"""Saves files atomically, keeps private ones from other users, and explains failed writes."""

import errno
import os
import shutil
import uuid
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from outlast.errors import CutShort, InputError, OutlastError

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
USUAL_FILE = 0o666
_DESCRIPTOR_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")


def save(path: Path, chunks: Iterable[bytes], *, private: bool = False) -> None:
    """Write `chunks` to a draft file, and rename it over `path`, or over what `path` links to.

    Only its owner can read a `private` file. Any other keeps the permissions of what it replaces.
    """
    target = Path(os.path.realpath(path))
    if is_stream(path) or (target.exists() and not os.access(target.parent, os.W_OK)):
        # No draft can be made beside this target, so all the data is gathered before it is opened.
        data = b"".join(chunks)
        if private and not is_stream(path):
            target.chmod(PRIVATE_FILE)
        with path.open("ab" if is_stream(path) else "wb") as stream:
            stream.write(data)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".outlast-{uuid.uuid4().hex[:12]}")
    # Whoever opens the draft before it takes the target's permissions could read it afterwards.
    mode = PRIVATE_FILE if private or target.exists() else USUAL_FILE
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            _copy_permissions(target, draft, keep_mode=private)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        try:
            draft.replace(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            # A file that is a mount point, as in a container, cannot be renamed over.
            if private:
                target.chmod(PRIVATE_FILE)
            shutil.copyfile(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def make_private_folder(folder: Path, own_files: Container[str] = ()) -> None:
    """Create a folder that only its owner can enter.

    An existing folder is made private too, unless it holds more than `own_files`, since it may then
    be a shared one such as /tmp.
    """
    folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    with suppress(PermissionError):  # In somebody else's folder, the files are still private.
        if all(entry.name in own_files for entry in folder.iterdir()):
            folder.chmod(PRIVATE_FOLDER)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a device, a pipe, or an open descriptor such as /dev/stdout."""
    is_descriptor = str(path.parent) in _DESCRIPTOR_FOLDERS
    return os.access(path, os.F_OK) and (is_descriptor or not path.is_file())


def write_failure(place: object, error: OSError, fix: str) -> OutlastError:
    """Return the error to raise for a failed write to `place`.

    A full or failing disk cuts the work short. Anything else is a bad destination, and `fix` tells
    the user how to mend it.
    """
    if error.errno in DISK_FAULTS:
        return CutShort(f"{place}: cannot write: {error.strerror}. Make room, and try again.")
    return InputError(f"{place}: cannot write: {error.strerror}. {fix}")


def check_writable(path: Path | None) -> None:
    """Raise `InputError` if `--output` could not be written, before any work is spent on it."""
    if path is None:
        return
    exists = os.access(path, os.F_OK)
    if exists and path.is_dir():
        raise InputError(f"--output {path}: this is a folder. Name a file.")
    if exists and not os.access(path, os.W_OK):
        raise InputError(f"--output {path}: cannot write to it. Choose another.")
    # Missing folders will be created, so the nearest one that exists must be writable.
    parents = Path(os.path.realpath(path)).parents
    folder = next(filter(os.path.exists, parents))
    can_create = folder.is_dir() and os.access(folder, os.W_OK)
    if not exists and not can_create:
        raise InputError(f"--output {path}: cannot write to {folder}. Choose another.")


def _copy_permissions(target: Path, draft: Path, *, keep_mode: bool) -> None:
    """Give the draft the target's owner and group, and its mode too unless `keep_mode`."""
    with suppress(FileNotFoundError, PermissionError):
        if not keep_mode:
            shutil.copymode(target, draft)
        if hasattr(os, "chown"):
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)
