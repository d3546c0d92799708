"""Says when the user has changed a file that the build depends on."""

import math
import threading
import time
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from cudascope.builds import recorder
from cudascope.builds.history import History
from cudascope.builds.source_tree import SourceTree, is_source_name, may_be_users
from cudascope.builds.tracing import Trace
from cudascope.system import watch

# Saves less than this many seconds apart, as in a "save all" or a checkout, start only one build.
_QUIET = 0.1
_LONGEST_BURST = 2.0


class Saves:
    """Watches a build's inputs for the user's saves, ignoring the build's own writes."""

    def __init__(self, folder: Path, history: History) -> None:
        self._folder, self._history = folder, history
        self._tree = SourceTree(folder)
        self._stamps: watch.Stamps = {}
        self._used: set[Path] = set()  # by any build so far
        self._digests: Mapping[Path, int | None] = {}
        self._last: tuple[Trace, int, Set[Path]] | None = None
        self._pending: set[Path] = set()
        self._is_due = False  # `came_during_build` promised a rebuild, so `wait` must return
        self._unexplained: set[Path] = set()

    def note_start(self) -> None:
        """Marks the pending saves as handled, since the build now starting will include them."""
        self._stamps.update(watch.stamps(self._pending))
        self._is_due = False

    def note_build(
        self, trace: Trace, started_ns: int, digests: Mapping[Path, int | None], outdated: Set[Path]
    ) -> None:
        """Records a finished build, so that the next `wait` watches the files that the build used.

        `digests` has each input file's current checksum. `outdated` has the input files that have
        changed since they were compiled.
        """
        self._last, self._digests = (trace, started_ns, outdated), digests

    def came_during_build(self) -> bool:
        """Whether the user saved a file while the last build ran. If so, `wait` returns at once."""
        self._find_pending()
        written = self._history.written() if self._pending else {}
        self._is_due = any(str(path) not in written for path in self._pending)
        return self._is_due

    def wait(self, wake: threading.Event) -> None:
        """Blocks until the user saves a file that the build depends on, or `wake` is set."""
        self._find_pending()
        while not wake.is_set():
            if self._is_due or self._not_by_builds(self._pending, wake):
                return
            self._pending = set(filter(self._has_new_contents, self._changes(math.inf, wake)))
            end = time.monotonic() + _LONGEST_BURST
            while (
                self._pending and time.monotonic() < end and (more := self._changes(_QUIET, wake))
            ):
                self._pending |= more
        # `wake` was set, so a build follows. It will include any save that hasn't been noticed yet.
        self._stamps.update(watch.stamps(self._stamps))

    def _find_pending(self) -> None:
        if self._last:
            self._pending, self._last = self._saved_during(*self._last), None

    def _changes(self, seconds: float, wake: threading.Event) -> set[Path]:
        """Waits up to `seconds` for a change.

        Returns the changed files and any new source files.
        """
        tree, stamps = self._tree, self._stamps
        likely = self._used & stamps.keys()
        folders, new = tree.folders, set[Path]()

        def search() -> set[Path]:
            new.update(tree.new_files().difference(stamps))
            return new | set(tree.folders).difference(folders)  # a new folder needs a watch

        found = watch.wait_at_most(seconds, stamps, wake, likely, folders, tree.would_hold, search)
        search()
        found = (found & stamps.keys()) | new
        stamps.update(watch.stamps(found))
        return found

    def _has_new_contents(self, path: Path) -> bool:
        return path not in self._digests or self._digests[path] != recorder.digest(str(path))

    def _not_by_builds(self, paths: Set[Path], wake: threading.Event) -> set[Path]:
        """Filters the changed `paths`, keeping those that the user wrote rather than a build.

        It may block until the builds of other cudascope instances have ended.
        """
        # Another instance's build may have just rewritten a generated file. That build records its
        # writes only when it ends.
        if any(str(path) in self._history.written() for path in paths):
            self._history.wait_for_builds(wake)
        written = self._history.written() if paths else {}
        return {
            path
            for path in paths
            if _version(watch.stamp(path)) not in map(_version, written.get(str(path), ()))
        }

    def _saved_during(self, trace: Trace, started_ns: int, outdated: Set[Path]) -> set[Path]:
        """Returns the files that the user saved while a build ran.

        It also updates the set of watched files from that build's `trace`.
        """
        by_build = trace.written | trace.touched
        # Stop watching what the build wrote, which is mostly logs, dependency lists and the like.
        self._used -= by_build
        self._used.update(self._text_files(trace.used - by_build - self._used), self._digests)
        self._tree.add_folders({path.parent for path in self._used})
        before = self._stamps
        watched = {*filter(before.get, before), *self._used, *self._tree.new_files()}
        watched -= {path for path in by_build - self._used if not is_source_name(path.name)}
        self._stamps = now = watch.stamps(watched)

        def changed_since_start(path: Path) -> bool:
            if path in before:
                return _version(before[path]) != _version(now[path])
            # A file that was moved here keeps its old mtime, so use the ctime unless the build read
            # it.
            modified, status_changed, *_ = now[path] or (0, 0)
            changed = modified if path in trace.first_read else status_changed
            return started_ns < changed <= time.time_ns()

        saved = {
            path
            for path, read in trace.first_read.items()
            if path in now and _version(read) != _version(now[path])
            if path not in trace.touched or path in outdated
        }
        # Any other changed file counts as a save, unless it changed during the previous build too.
        # Then the writer is probably an untraced part of the build, such as a container.
        unexplained = set(filter(changed_since_start, watched - by_build - saved))
        repeated, self._unexplained = self._unexplained, unexplained
        return saved | (unexplained - repeated)

    def _text_files(self, paths: Iterable[Path]) -> list[Path]:
        """Returns those of the paths that are text files which the user might edit."""
        users = (path for path in paths if may_be_users(path, self._folder))
        return [path for path in users if _is_text(path)]


def written_sources(trace: Trace, inputs: Set[str]) -> dict[Path, recorder.Stamp]:
    """Returns a `Stamp` for each source or input file that the build itself wrote or touched.

    The stamps go in the build history, so that these writes aren't mistaken for the user's edits.
    """
    paths = (
        path
        for path in trace.written | trace.touched
        if is_source_name(path.name) or str(path) in inputs
    )
    return {
        path: (path in trace.written and trace.first_read.get(path)) or now
        for path in paths
        if (now := watch.stamp(path))
    }


def _version(stamp: recorder.Stamp | None) -> tuple[int, ...] | None:
    """Returns a file's mtime, size and inode. The ctime is left out, because chmod changes it."""
    return stamp and (stamp[0], *stamp[2:])


def _is_text(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return b"\0" not in file.read(1024)
    except OSError:
        return False
