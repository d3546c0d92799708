"""Finds the binaries under some folders."""

import os
import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from cudascope.model.problems import stop_if_cancelled
from cudascope.readers.binaries.containers import is_build_output, is_unwritten
from cudascope.readers.folders.listing import (
    OBJECT_SUFFIXES,
    TEXT_SUFFIXES,
    belongs_to_a_tool,
    folder_stamp,
    list_folder,
)
from cudascope.system import watch

# Where CMake, Meson and SCons test the compiler.
_CHECK_FOLDER = re.compile(r"CompilerId\w+|CMakeScratch|CMakeTmp|meson-private|\.sconf_temp")
_BUILD_FOLDER = r"(?i).*build.*|obj.*|out|bin|debug|release"
_BUILD_MARKS = (*OBJECT_SUFFIXES, "CMakeFiles", "build.ninja")
_MOST_NAMES_TRIED = 200
_SCRATCH_FILE = re.compile(r"\..*|CMakeDetermineCompilerABI_\w+\.bin|cmTC_\w+")


class _Folder(Struct):
    stamp: watch.Stamp
    subfolders: list[Path] = []
    links: list[Path] = []  # to folders
    files: list[Path] = []  # binaries, and files that a linker may still be writing
    data: dict[str, tuple[int, int, int]] = {}  # other files: their ctime, size and inode


class BinaryFinder:
    def __init__(self, roots: Iterable[Path]) -> None:
        self.roots = list(roots)
        self._folders: dict[Path, _Folder] = {}
        self.binaries: watch.Stamps = {}
        self.watched: watch.Stamps = {}  # a change to these may change `binaries`

    def scan(self, *, only_changed: bool = False) -> None:
        """Searches the roots for binaries, and updates `self.binaries` and `self.watched`.

        With `only_changed`, a folder is listed again only if it has gained or lost an entry.
        """
        folders: dict[Path, _Folder] = {}
        binaries: watch.Stamps = {}
        unwritten: watch.Stamps = {}
        for root in self.roots:
            if not os.path.isdir(root):  # noqa: PTH112
                binaries[root] = watch.stamp(root)
                continue
            found = self._walk(root, only_changed=only_changed)
            folders |= found
            for file in (file for folder in found.values() for file in folder.files):
                stop_if_cancelled()
                if (stamp := watch.stamp(file)) is None:
                    continue
                # A file that was a binary in the last scan need not be opened again.
                if file in self.binaries or is_build_output(file):
                    binaries[file] = stamp
                elif is_unwritten(file):
                    unwritten[file] = stamp
        self._folders, self.binaries = folders, _without_aliases(binaries)
        self.watched = {path: each.stamp for path, each in folders.items()}
        self.watched |= unwritten | self.binaries

    def _walk(self, root: Path, *, only_changed: bool) -> dict[Path, _Folder]:
        """Lists every folder under `root`, once each.

        Symbolic links are followed last, so that a folder is listed under its real name if
        possible.
        """
        found: dict[Path, _Folder] = {}
        waiting, visited = deque([root]), set()
        while waiting:
            stop_if_cancelled()
            path = waiting.popleft()
            if (identity := _identity(path)) in visited:
                continue
            visited.add(identity)
            stamp = folder_stamp(path)
            folder = self._folders.get(path)
            if not (only_changed and folder and watch.is_current(folder.stamp, stamp)):
                folder = self._list(path, stamp)
            found[path] = folder
            waiting.extendleft(reversed(folder.subfolders))
            waiting.extend(folder.links)
        return found

    def _list(self, path: Path, stamp: watch.Stamp) -> _Folder:
        """Lists a folder, sorting its entries into subfolders, possible binaries and other files.

        A file already known not to be a binary is reopened only if it has changed.
        """
        folder, known = _Folder(stamp), self._folders.get(path, _Folder(None)).data
        entries = list_folder(path, is_root=path in self.roots)
        for name in sorted(entries):
            entry = entries[name]
            try:
                if entry.is_dir():
                    if _is_entered(path / name):
                        (folder.links if entry.is_symlink() else folder.subfolders).append(
                            path / name
                        )
                    continue
                if _is_ruled_out(name):
                    continue
                status = entry.stat()
            except OSError:
                continue
            version = status.st_ctime_ns, status.st_size, status.st_ino
            if known.get(name) != version and self._may_be_binary(path / name):
                folder.files.append(path / name)
            else:
                folder.data[name] = version
        return folder

    def _may_be_binary(self, file: Path) -> bool:
        stop_if_cancelled()
        return file in self.binaries or is_unwritten(file) or is_build_output(file)


def binaries_among(files: Iterable[Path]) -> list[Path]:
    """Returns those of the files that are binaries, leaving out a build system's compiler tests.

    CMake, for example, leaves such test programs in CMakeTmp.
    """
    return sorted(
        file
        for file in files
        if not _is_ruled_out(file.name)
        if not is_in_a_check_folder(file) and is_build_output(file)
    )


def is_in_a_check_folder(file: Path) -> bool:
    return any(map(_CHECK_FOLDER.fullmatch, file.parts))


def _is_ruled_out(name: str) -> bool:
    """Whether a file can be skipped, because its name shows that it is text or a scratch file.

    Most of a project's files are text, and opening each would be slow on NFS.
    """
    return name.endswith(TEXT_SUFFIXES) or _SCRATCH_FILE.fullmatch(name) is not None


def _is_entered(folder: Path) -> bool:
    """Whether to search this folder for binaries.

    Hidden folders, installed packages and compiler-test folders such as CMakeTmp are skipped.
    """
    if belongs_to_a_tool(folder.name) or _CHECK_FOLDER.fullmatch(folder.name):
        return False
    if not os.path.islink(folder):  # noqa: PTH114
        return True
    # Don't follow a link back to a folder that contains the link.
    if Path(os.path.realpath(folder.parent)).is_relative_to(os.path.realpath(folder)):
        return False
    # A link could lead to something huge, such as a toolkit or a data set. So follow it only if it
    # looks like a build folder.
    if re.fullmatch(_BUILD_FOLDER, folder.name):
        return True
    with suppress(OSError), os.scandir(folder) as entries:
        return any(each.name.endswith(_BUILD_MARKS) for each in islice(entries, _MOST_NAMES_TRIED))
    return False


def _identity(folder: Path) -> object:
    try:
        status = folder.stat()
    except OSError:
        return folder
    return status.st_dev, status.st_ino


def _without_aliases(binaries: watch.Stamps) -> watch.Stamps:
    """Keeps only one name for a file that has several, such as libx.so and libx.so.1."""
    names: dict[object, Path] = {}
    for path in sorted(binaries, key=os.path.islink):
        names.setdefault(binaries[path] or path, path)  # a stamp includes the inode
    kept = set(names.values())
    return {path: stamp for path, stamp in binaries.items() if path in kept}
