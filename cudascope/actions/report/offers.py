"""Finds the builds and .cu files that the start screen offers, without running anything."""

import os
from itertools import islice
from pathlib import Path

from cudascope.actions.report.targets import Targets
from cudascope.model.launches.program import split_command, typed_command
from cudascope.model.problems import BadInputError

_MOST_JOBS = 8  # the machine may be shared
_MOST_FOLDERS = 200
_MOST_FILES = 200


def offered_targets() -> list[Targets]:
    """Returns targets to offer the user: first build commands, such as `make -j8`, then .cu files.

    It looks in the current folder and its direct subfolders.
    """
    jobs = f"-j{min(_MOST_JOBS, len(os.sched_getaffinity(0)))}"
    top = _names(".")
    inner = (name for name in top if not name.startswith(".") and os.path.isdir(name))  # noqa: PTH112
    folders = {".": top} | {name: _names(name) for name in islice(inner, _MOST_FOLDERS)}
    builds: list[tuple[str, ...]] = []
    for folder, names in folders.items():
        if "CMakeCache.txt" in names:
            builds.append(("cmake", "--build", folder, jobs))
        elif "build.ninja" in names:
            builds.append(("ninja", "-C", folder, jobs))
    if "CMakeLists.txt" in top and not builds:
        builds.append(typed_command(f"cmake -B build && cmake --build build {jobs}"))
    if {"Makefile", "makefile", "GNUmakefile"}.intersection(top) and "CMakeCache.txt" not in top:
        builds.append(("make", jobs))
    files = (
        str(Path(folder, name))
        for folder, names in folders.items()
        for name in names
        if name.endswith(".cu")
    )
    return [
        *(Targets(command=command) for command in builds),
        *(Targets((file,)) for file in islice(files, _MOST_FILES)),
    ]


def typed_targets(text: str) -> Targets:
    """Parses a line that the user typed into either a list of paths or a build command.

    It is a list of paths if every word is an existing path and the first is not an executable
    script.
    """
    words = tuple(map(os.path.expanduser, split_command(text)))
    if not words:
        raise BadInputError("name a file, a folder or a build command")
    if all(map(os.path.exists, words)) and not _is_script(words[0]):
        return Targets(words)
    return Targets(command=typed_command(text.partition("--")[2] if words[0] == "--" else text))


def _is_script(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.X_OK | os.R_OK)):  # noqa: PTH113
        return False
    with Path(path).open("rb") as file:
        return file.read(2) == b"#!"


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []
