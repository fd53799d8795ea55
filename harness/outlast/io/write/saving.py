"""Writing a file whole or not at all, and for its owner alone if it is private."""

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
PRIVATE_FILE, PRIVATE_FOLDER, USUAL_FILE = 0o600, 0o700, 0o666
_DESCRIPTOR_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")


def save(path: Path, chunks: Iterable[bytes], *, private: bool = False) -> None:
    """Write the file, following a link.

    Only its owner can read a `private` file. Any other keeps the permissions of what it replaces.
    """
    target = Path(os.path.realpath(path))
    if is_stream(path) or (target.exists() and not os.access(target.parent, os.W_OK)):
        data = b"".join(chunks)  # no draft can stand beside it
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
            _take_permissions(target, draft, owner_only=private)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        try:
            draft.replace(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            if private:
                target.chmod(PRIVATE_FILE)
            shutil.copyfile(draft, target)  # it is mounted by itself, as in a container
    finally:
        draft.unlink(missing_ok=True)


def make_private_folder(folder: Path, own_files: Container[str] = ()) -> None:
    """Create a folder that only its owner can enter.

    One that exists is closed too, unless it holds more than `own_files`: it may be /tmp.
    """
    folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    with suppress(PermissionError):  # in somebody else's folder, the files are still private
        if all(entry.name in own_files for entry in folder.iterdir()):
            folder.chmod(PRIVATE_FOLDER)


def is_stream(path: Path) -> bool:
    """A device, a pipe, or a name such as /dev/stdout for a file that the shell holds open."""
    is_descriptor = str(path.parent) in _DESCRIPTOR_FOLDERS
    return os.access(path, os.F_OK) and (is_descriptor or not path.is_file())


def write_failure(place: object, error: OSError, fix: str) -> OutlastError:
    """A full disk cuts the work short. Anything else is a bad destination, and `fix` mends it."""
    if error.errno in DISK_FAULTS:
        return CutShort(f"{place}: cannot write: {error.strerror}. Make room, and try again.")
    return InputError(f"{place}: cannot write: {error.strerror}. {fix}")


def _take_permissions(target: Path, draft: Path, *, owner_only: bool) -> None:
    with suppress(FileNotFoundError, PermissionError):
        if not owner_only:
            shutil.copymode(target, draft)
        if hasattr(os, "chown"):
            os.chown(draft, target.stat().st_uid, target.stat().st_gid)


def check_writable(path: Path | None) -> None:
    if path is None:
        return
    exists = os.access(path, os.F_OK)
    if exists and path.is_dir():
        raise InputError(f"--output {path}: this is a folder. Name a file.")
    if exists and not os.access(path, os.W_OK):
        raise InputError(f"--output {path}: cannot write to it. Choose another.")
    folder = next(filter(os.path.exists, Path(os.path.realpath(path)).parents))
    if not (exists or (folder.is_dir() and os.access(folder, os.W_OK))):
        raise InputError(f"--output {path}: cannot write to {folder}. Choose another.")
