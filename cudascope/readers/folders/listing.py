"""Helpers for searching folders for binaries or sources: file suffixes, and what to skip."""

import os
import time
from pathlib import Path

from cudascope.model.launches.launch import SOURCE_SUFFIXES
from cudascope.system import watch

BUILD_INPUT_SUFFIXES = (
    *SOURCE_SUFFIXES,
    *(".c", ".cxx", ".pyx", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".ipp", ".tpp"),
    *(".mk", ".cmake", ".bzl"),
)
TEXT_SUFFIXES = (
    *BUILD_INPUT_SUFFIXES,
    *(".d", ".ii", ".py", ".make", ".ninja", ".json", ".log", ".md", ".txt"),
)
OBJECT_SUFFIXES = (".o", ".obj", ".cubin", ".fatbin")

_TOOL_FOLDERS = frozenset(("__pycache__", "node_modules", "site-packages", "dist-packages"))
_ENVIRONMENT_MARKS = frozenset(("pyvenv.cfg", "conda-meta"))


def belongs_to_a_tool(name: str) -> bool:
    """Whether a file or folder is hidden (.git) or is managed by a tool (node_modules)."""
    return name.startswith(".") or name in _TOOL_FOLDERS


def folder_stamp(folder: Path) -> watch.Stamp:
    """Returns a folder's timestamps, from which `watch.is_current` can later detect a change.

    Call it just before listing the folder.
    """
    return watch.stamps_as_of([folder], time.time_ns())[folder]


def list_folder(folder: Path, *, is_root: bool) -> dict[str, os.DirEntry[str]]:
    """Returns a folder's entries by name, or {} if the folder can't be read.

    A virtualenv or conda environment also gives {}, unless it is the root of the search.
    """
    try:
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
    except OSError:
        return {}
    return entries if is_root or _ENVIRONMENT_MARKS.isdisjoint(entries) else {}
