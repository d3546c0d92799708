"""Detects changes to files. It also works on file systems that send no events, such as NFS."""

import math
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

Stamp = tuple[int, int, int, int] | None
Stamps = dict[Path, Stamp]

_NEWEST_FILES = 4  # this many of the most recently saved files are polled fastest
_PAUSE_FOR_NEWEST = 0.05  # the shortest pause between two polls of those files, in seconds
_PAUSE_FOR_OTHERS = 0.5
# After a poll, pause for at least these multiples of the CPU time and wall time that it took.
_PAUSE_PER_CPU_SECOND = 600  # keeps each kind of poll to 1/600 of a core
_PAUSE_PER_WALL_SECOND = 10  # spares a slow file server
_SETTLE = 0.02
_LONGEST_SETTLE = 0.5
CLOCK_TICK_NS = 10_000_000  # file times lag the clock by up to a tick
_OUTDATED = (0, 0, 0, 0)
_WAKE_CHECK = 0.05
_REST_AFTER_NOISE = 0.1  # seconds to pause after irrelevant events, which may come nonstop


def stamp(path: Path) -> Stamp:
    """Returns a file's stamp: its mtime, ctime, size and inode. Returns None if it is missing."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
        # NFS answers stat from a cache for up to a minute, but asks the server on open.
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def stamps(paths: Iterable[Path]) -> Stamps:
    return {path: stamp(path) for path in paths}


def stamps_as_of(paths: Iterable[Path], moment_ns: int) -> Stamps:
    """Returns each file's `stamp`, for checking later whether it changed after `moment_ns`.

    A file that has already changed since then gets a special stamp, which always counts as changed.
    """
    now = time.time_ns()
    return {
        path: _OUTDATED if found and moment_ns - CLOCK_TICK_NS < found[1] <= now else found
        for path, found in stamps(paths).items()
    }


def is_current(was: Stamp, now: Stamp) -> bool:
    """Whether a file is unchanged, given its earlier stamp `was` and its present stamp `now`."""
    # `stamps_as_of` gives _OUTDATED to a file that had already changed.
    return was == now != _OUTDATED


def changed(before: Stamps) -> set[Path]:
    return {path for path, was in before.items() if stamp(path) != was}


def wait_for_change(before: Stamps, wake: threading.Event) -> set[Path]:
    """Blocks until files differ from their stamps in `before`, and returns those files.

    Returns an empty set if `wake` is set first.
    """
    return wait_at_most(math.inf, before, wake)


def wait_at_most(
    seconds: float,
    before: Stamps,
    wake: threading.Event,
    likely: Iterable[Path] = (),
    folders: Iterable[Path] = (),
    matters: Callable[[str, bool], bool] = lambda *_: False,
    search: Callable[[], set[Path]] = set,
) -> set[Path]:
    """Waits for a file to change from its stamp in `before`, and returns the changed files.

    Returns an empty set after `seconds`, or if the `wake` event is set. The files listed in
    `likely` are polled more often.

    New files count as changes too: those in `folders` that pass the `matters(name, is_folder)`
    filter, and any that the periodically called `search()` returns.
    """
    end = time.monotonic() + seconds
    # Poll as well as using inotify, since some file systems send no events. Each group is polled at
    # its own rate, so a slow scan of everything doesn't delay the newest or likely files.
    newest = sorted(before, key=lambda path: before[path] or _OUTDATED)[-_NEWEST_FILES:]
    groups = [{path: before[path] for path in paths} for paths in (newest, likely) if paths]
    everything = partial(changed, before)
    looks: list[Callable[[], set[Path]]] = [partial(changed, group) for group in groups]
    looks += everything, search
    due = [0.0] * len(looks)
    watched = {*folders, *(path.parent for path in before)}
    names = {path.name for path in before}

    def is_wanted(folder: Path, name: str, is_folder: bool) -> bool:
        return (name in names and folder / name in before) or matters(name, is_folder)

    with closing(Events(watched, is_wanted, wake)) as events:
        hints: list[Path] = []
        while True:
            different = {path for path in hints if path not in before}
            different |= changed({path: before[path] for path in hints if path in before})
            now = time.monotonic()
            for index, look in enumerate(looks):
                if now >= due[index] or (different and look is everything):
                    found, rest = _poll(look)
                    different |= found
                    due[index] = now + max(rest, _PAUSE_FOR_OTHERS if index else _PAUSE_FOR_NEWEST)
            if different:
                settle(different, wake)
                return different
            hints = events.pause(max(0, min(*due, end) - time.monotonic()))
            if wake.is_set() or time.monotonic() >= end:
                return set()


def settle(paths: Collection[Path], wake: threading.Event) -> None:
    """Waits until the files stop changing, since an editor may save in several steps.

    It waits for half a second at most, because a log may never stop growing.
    """
    end = time.monotonic() + _LONGEST_SETTLE
    while time.monotonic() < end:
        seen = stamps(paths)
        if wake.wait(_SETTLE) or not changed(seen):
            return


def _poll(look: Callable[[], set[Path]]) -> tuple[set[Path], float]:
    """Calls `look`, and returns the changed files it found and the seconds until the next poll.

    That pause is proportional to the time that the call took.
    """
    started, cpu = time.perf_counter(), time.thread_time()
    different = look()
    busy, waited = time.thread_time() - cpu, time.perf_counter() - started
    return different, max(_PAUSE_PER_CPU_SECOND * busy, _PAUSE_PER_WALL_SECOND * waited)


class Events:
    """Receives inotify events for the files in some folders.

    If inotify is unavailable, `pause` only sleeps and reports nothing.
    """

    def __init__(
        self,
        folders: Iterable[Path],
        matters: Callable[[Path, str, bool], bool],
        wake: threading.Event,
    ) -> None:
        # Imported here, because it would slow `report --json` on a cubin by 10%.
        from inotify_simple import INotify, flags, masks

        self._matters, self._wake = matters, wake
        self._folders: dict[int, set[Path]] = {}  # by watch; one folder may have several paths
        self._inotify: INotify | None = None
        self._saves = flags.CLOSE_WRITE | flags.ATTRIB | flags.CREATE | flags.DELETE | masks.MOVE
        self._watch_ended, self._is_folder = flags.IGNORED, flags.ISDIR
        with suppress(OSError):
            self._inotify = INotify()
        for folder in folders:
            self.add(folder)

    def add(self, folder: Path) -> bool:
        """Starts watching a folder, and returns whether it was newly added."""
        if self._inotify is not None:
            # The system may have no watches left to give, or the folder may have gone.
            with suppress(OSError):
                watch = self._inotify.add_watch(folder, self._saves)
                if folder not in (names := self._folders.setdefault(watch, set())):
                    names.add(folder)
                    return True
        return False

    def close(self) -> None:
        if self._inotify is not None:  # closing takes 15 ms, so a thread does it
            threading.Thread(target=self._inotify.close, daemon=True).start()

    def pause(self, seconds: float) -> list[Path]:
        """Waits for events, and returns the paths that were saved, added or deleted.

        The list is empty if the time ran out or `wake` was set.
        """
        if self._inotify is None:
            self._wake.wait(seconds)
            return []
        end = time.monotonic() + seconds
        while not self._wake.is_set() and (left := end - time.monotonic()) > 0:
            events = self._inotify.read(1000 * min(left, _WAKE_CHECK))
            for event in events:
                if event.mask == self._watch_ended:
                    self._folders.pop(event.wd, None)
            named = {(event.wd, event.name, bool(event.mask & self._is_folder)) for event in events}
            if hints := [
                folder / name
                for at, name, is_folder in named
                for folder in self._folders.get(at, ())
                if self._matters(folder, name, is_folder)
            ]:
                return hints
            if events:
                self._wake.wait(min(left, _REST_AFTER_NOISE))
        return []
