"""The user's on-disk cache. If its folder can't be used, every look-up is a miss.

An entry's file name holds a digest of its key and a checksum of its contents, so a damaged file is
noticed.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from cudascope.model.problems import UnavailableError

_DEFAULT_CAPACITY = 256 << 20
_PRIVATE = 0o700

_stand_ins: dict[tuple[Path, str], Path] = {}  # temporary files, for entries that can't be kept


class Cache:
    def __init__(self, capacity: int = _DEFAULT_CAPACITY) -> None:
        self.folder = platformdirs.user_cache_path("cudascope")
        self._capacity = capacity

    def get(self, key: str) -> bytes | None:
        found = self._find(key)
        return None if found is None else found[1]

    def put(self, key: str, data: bytes) -> Path | None:
        """Stores an entry, evicting old ones. Returns its file, or None if it can't be stored."""
        if len(data) > self._capacity:
            return None
        try:
            self.folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
            self._make_private()
            for outdated in self._files_of(key):
                if outdated.name != _file_name(key, data):
                    outdated.unlink(missing_ok=True)
            self._make_room(len(data))
            return _write(self.folder, key, data)
        except OSError:
            return None

    def path(self, key: str, make: Callable[[], bytes]) -> Path:
        """Returns the path of a cache entry's file. If the entry is missing, `make` creates it.

        If the cache is unwritable or mounted noexec, a temporary file is used instead. That file
        lasts until this process ends.
        """
        if (stand_in := _stand_ins.get((self.folder, key))) and stand_in.exists():
            return stand_in
        file, data = self._find(key) or (None, make())
        if (file := file or self.put(key, data)) and not self.forbids_code():
            return file
        try:
            folder = Path(tempfile.mkdtemp(prefix="cudascope-"))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            _stand_ins[self.folder, key] = stand_in = _write(folder, key, data)
            return stand_in
        except OSError as error:
            raise UnavailableError(
                f"can't write to {self.folder} or to a temporary folder: {error.strerror}. "
                "Set XDG_CACHE_HOME or TMPDIR to a folder with room."
            ) from None

    def forbids_code(self) -> bool:
        """Whether the cache's folder is mounted noexec."""
        return bool(os.statvfs(self.folder).f_flag & os.ST_NOEXEC)

    def _make_private(self) -> None:
        status = self.folder.stat()
        if status.st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} is another user's")
        if status.st_mode & 0o077:
            self.folder.chmod(status.st_mode & _PRIVATE)

    def _files_of(self, key: str) -> list[Path]:
        return list(self.folder.glob(f"{_digest(key)}-*"))

    def _find(self, key: str) -> tuple[Path, bytes] | None:
        with suppress(OSError):
            self._make_private()
            for file in self._files_of(key):
                data = file.read_bytes()
                if file.name == _file_name(key, data):
                    with suppress(OSError):
                        os.utime(file)  # now the last to be evicted
                    return file, data
        return None

    def _make_room(self, needed: int) -> None:
        """Deletes the least recently used entries until `needed` more bytes fit."""
        entries = []
        for file in self.folder.iterdir():
            with suppress(FileNotFoundError):  # another cudascope may be evicting too
                status = file.stat()
                if file.is_file():
                    entries.append((status.st_mtime_ns, status.st_size, file))
        for _, size, file in sorted(entries, reverse=True):
            needed += size
            if needed > self._capacity:
                file.unlink(missing_ok=True)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:32]


def _file_name(key: str, data: bytes) -> str:
    return f"{_digest(key)}-{zlib.crc32(data):08x}"


def _write(folder: Path, key: str, data: bytes) -> Path:
    descriptor, name = tempfile.mkstemp(dir=folder)
    unfinished = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        return unfinished.replace(folder / _file_name(key, data))
    finally:
        unfinished.unlink(missing_ok=True)
