"""Tracks a project's sources and build files, such as Makefiles, to notice when one is added."""

from collections.abc import Iterable
from pathlib import Path

from cudascope.readers.folders.listing import (
    BUILD_INPUT_SUFFIXES,
    belongs_to_a_tool,
    folder_stamp,
    list_folder,
)
from cudascope.system import watch

_BUILD_FILES = frozenset(
    ("Makefile", "makefile", "GNUmakefile", "CMakeLists.txt", "meson.build", "setup.py", "BUILD")
)
# These start the names of hidden files, Emacs's autosaves and nvcc's temporary files.
_NOT_USERS = (".", "#", "tmpxft_")
_MOST_FOLDERS = 50_000


def is_source_name(name: str) -> bool:
    return (name.endswith(BUILD_INPUT_SUFFIXES) or name in _BUILD_FILES) and not name.startswith(
        _NOT_USERS
    )


def may_be_users(path: Path, folder: Path) -> bool:
    """Whether `path` may be a file that the user edits, rather than one that a tool manages.

    It is False for a dependency list such as a.d, for nvcc's temporary files, and for anything in
    a hidden folder. Hidden names in the path of `folder`, where the build runs, don't count.
    """
    # Skip the names in the build folder's own path, so that a project can live in ~/.work.
    parts = set(path.parts).difference(folder.parts)
    return path.suffix != ".d" and not any(map(_is_tools, parts))


def _is_tools(name: str) -> bool:
    return belongs_to_a_tool(name) or name.startswith(_NOT_USERS) or name == "CMakeFiles"


class SourceTree:
    """Tracks the source files under `root`, and in other folders given to `add_folders`.

    `root` is searched recursively, and the other folders are not.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._unlisted = {root: True}  # each folder, and whether to list its subfolders too
        self._listed: dict[Path, tuple[watch.Stamp, bool]] = {}

    @property
    def folders(self) -> list[Path]:
        return list(self._listed)

    def add_folders(self, folders: Iterable[Path]) -> None:
        self._unlisted = (
            dict.fromkeys(set(folders).difference(self._listed), False) | self._unlisted
        )

    def would_hold(self, name: str, is_folder: bool) -> bool:
        """Whether a new file or folder with this name would belong to the watched source tree."""
        return not _is_tools(name) if is_folder else is_source_name(name)

    def new_files(self) -> set[Path]:
        """Returns the source files of the folders that are new or changed since the last call.

        That includes the old files in those folders, so the caller must pick out the new ones.
        """
        waiting = [
            *self._unlisted.items(),
            *((path, deep) for path, (_, deep) in self._listed.items()),
        ]
        self._unlisted, found = {}, set[Path]()
        for folder, deep in waiting:  # breadth first, so the limit drops the deepest folders
            stamp = folder_stamp(folder)
            was, was_deep = self._listed.get(folder, (None, False))
            if stamp is None:
                self._listed.pop(folder, None)
            elif deep > was_deep or not watch.is_current(was, stamp):
                self._listed[folder] = stamp, (deep := deep or was_deep)
                files, subfolders = self._list(folder)
                found.update(folder / name for name in files)
                if deep and len(self._listed) < _MOST_FOLDERS:
                    waiting += ((folder / name, True) for name in subfolders)
        return found

    def _list(self, folder: Path) -> tuple[list[str], list[str]]:
        """Returns the names of a folder's sources, and of its subfolders to search."""
        entries = list_folder(folder, is_root=folder == self._root)
        if "CMakeCache.txt" in entries and "CMakeLists.txt" not in entries:  # CMake's build folder
            return [], []
        subfolders = [
            name
            for name, entry in entries.items()
            if not _is_tools(name) and entry.is_dir(follow_symlinks=False)
        ]
        return list(filter(is_source_name, entries)), subfolders
