"""Traces the files that a build uses and the compiles that it runs, without editing the build."""

import marshal
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from cudascope.builds import recorder
from cudascope.builds.preload import preload_entry


class Trace:
    """The trace of one run of a build. `folder` is an empty scratch folder for it to write to."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "trace"
        self._file.touch()
        self._offset = 0
        self._paths = lru_cache(maxsize=None)(_located)
        self.used: set[Path] = set()  # every file that the build looked at, read or wrote
        # The files that the build wrote, or that a process used from its own working folder.
        self.own: set[Path] = set()
        self.written: set[Path] = set()
        self.touched: set[Path] = set()  # given a new time, but the same contents
        # Each file's stamp when it was first read. A write to the file clears its entry.
        self.first_read: dict[Path, recorder.Stamp] = {}
        # Each file's modification time before the build wrote or touched it, or 0 if unknown.
        self.before_write: dict[Path, int] = {}
        self._last_seen: dict[Path, bytes] = {}

    def environment(self, project: Path, *, follows_saves: bool) -> dict[str, str]:
        """Returns the environment variables that make a build load the tracer.

        With `follows_saves`, a compile is repeated if the user saves an input file during that
        compile.
        """
        return {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')}:{preload_entry()}".lstrip(":"),
            "CUDASCOPE_TRACE": str(self._file),
            "CUDASCOPE_PROJECT": f"{project.resolve()}/",
            "CUDASCOPE_PYTHON": sys.executable,
            "CUDASCOPE_RECORDER": str(Path(__file__).absolute().with_name("start_recorder.py")),
            "CUDASCOPE_FOLLOWS_SAVES": "1" if follows_saves else "",
        }

    @property
    def was_deleted(self) -> bool:
        return not self._file.exists()

    def new_records(self) -> Iterator[dict[str, Any]]:
        """Yields a record of each nvcc run that has finished since the last call, oldest first.

        Asking for the next record deletes the previous record's cubins.
        """
        with suppress(FileNotFoundError):  # the build may have deleted the trace's folder
            files = self._file.parent.glob("*.record")
            for file in sorted(files, key=lambda each: each.stat().st_mtime_ns):
                record = marshal.loads(file.read_bytes())
                file.unlink()
                yield record
                shutil.rmtree(record["cubins"])

    def read_events(self) -> None:
        """Reads the new events in the trace, and updates `used`, `written` and the other sets."""
        data = b""
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            file.seek(self._offset)
            data = file.read()
        for head, folder, name in recorder.events(data):
            self._offset += len(head) + len(folder) + len(name) + 3
            if (kind := head[:1]) == b"S":
                continue
            path, is_near = self._paths(folder, name)
            self.used.add(path)
            if is_near or kind == b"W":
                self.own.add(path)
            if kind not in b"WT":
                self._last_seen[path] = head
            elif path not in self.before_write:
                self.before_write[path] = recorder.stamp_in(self._last_seen.get(path, b"L0"))[0]
            if kind == b"W":
                self.written.add(path)
                self.first_read.pop(path, None)
            elif kind == b"T":
                self.touched.add(path)
            elif kind in b"RU" and path not in self.first_read:
                self.first_read[path] = recorder.stamp_in(head)


def _located(folder: bytes, name: bytes) -> tuple[Path, bool]:
    """Makes the traced file `name` absolute, and returns `(path, is_near)`.

    `folder` is the traced process's working folder. `is_near` is true if the name was relative, or
    is inside that folder.
    """
    is_near = not name.startswith(b"/") or name.startswith(folder + b"/")
    return Path(recorder.absolute(folder, name)), is_near
