"""Reads a user's files up to a size limit, and writes them atomically."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cudascope.model.problems import BadInputError
from cudascope.model.sizes import format_size


def read_at_most(path: Path, limit: int, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInputError(f"can't read {what}: {error.strerror}") from None
    if len(data) > limit:
        raise BadInputError(f"can't read {what}: it is over {format_size(limit)}")
    return data


def write_atomically(path: Path, data: bytes) -> None:
    """Replaces a file's contents with `data` in one step, keeping the file's permissions.

    If `path` is a symbolic link, the link's target is replaced.
    """
    with draft_of(path) as (file, real):
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        commit(file, real)


def commit(draft: BinaryIO, real: Path) -> None:
    """Closes the temporary file `draft`, and renames it to replace `real`.

    The close comes first, because NFS may not report a full quota until then.
    """
    draft.close()
    Path(draft.name).replace(real)


def draft_beside(path: Path) -> Path:
    """Returns an unused name for a temporary file in the same folder as `path`.

    If `path` is a symbolic link, the folder is that of the link's target.
    """
    return Path(os.path.realpath(path)).parent / f".cudascope-{os.urandom(6).hex()}.tmp"


def check_writable(path: Path) -> None:
    with draft_of(path):
        pass


def require_room(path: Path, size: int) -> None:
    """Raises if the disk that would hold `path` has less than `size` bytes free."""
    disk = os.statvfs(path.parent)  # importing shutil would slow every short command
    if size > (free := disk.f_bavail * disk.f_frsize):
        raise BadInputError(
            f"it needs {format_size(size)} in {path.parent}, where {format_size(free)} is free"
        )


@contextmanager
def draft_of(path: Path, *, private: bool = False) -> Iterator[tuple[BinaryIO, Path]]:
    """Opens a temporary file in which to write the new contents of `path`.

    Yields the open file and the resolved path. Pass both to `commit` to replace `path`. Otherwise
    the temporary file is deleted when the `with` body ends. If `private` is set, only its owner can
    read the file.
    """
    real, draft = Path(os.path.realpath(path)), draft_beside(path)
    try:
        mode = _mode_to_keep(real, path)
        create = partial(os.open, mode=0o600 if private else 0o666)
        with open(draft, "xb", opener=create) as file:
            if mode is not None and not private:
                os.fchmod(file.fileno(), mode)
            yield file, real
    except OSError as error:
        raise BadInputError(f"can't write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _mode_to_keep(real: Path, shown: Path) -> int | None:
    """Returns a file's permission bits, or None if it doesn't exist yet.

    `real` is the file's resolved path, and `shown` is the path to use in error messages. Raises if
    the file is read-only or is not a regular file.
    """
    try:
        mode = real.stat().st_mode
    except FileNotFoundError:
        return None
    # A rename would silently replace a special or read-only file.
    if not stat.S_ISREG(mode):
        raise BadInputError(f"can't write {shown}: it is not a regular file")
    if not os.access(real, os.W_OK):
        raise BadInputError(f"can't write {shown}: it is read-only")
    return stat.S_IMODE(mode)
