"""Finds a source file's headers by following its #include lines.

The compiler can't always supply the list: NVRTC never does, and nvcc doesn't if the compile fails.
"""

import os
import re
from pathlib import Path

from cudascope.compiler.flags import Flags

_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n\0]+)', re.M)


def included_files(source: Path, flags: Flags) -> set[Path]:
    """Lists the files that compiling the source depends on: the source and its headers.

    The list also has the paths that were searched for a header in vain, so that a file watcher
    notices if one is created there. Symbolic links are not resolved, so that it also notices a
    retargeted link.
    """
    folders = [Path(name) for value in flags.values("-I", "-isystem") for name in value.split(",")]
    folders.append(source.parent)
    found = {Path(name).absolute() for name in flags.values("-optf")}
    read: set[str] = set()
    forced = (folder / name for name in flags.values("-include") for folder in (Path(), *folders))
    waiting = [source, *forced]
    while waiting:
        path = waiting.pop().absolute()
        found.add(path)
        if (real := os.path.realpath(path)) in read:
            continue
        read.add(real)
        try:
            text = path.read_bytes()
        except OSError:
            continue
        for quote, name in _INCLUDE.findall(text):
            is_quoted = quote == b'"'
            searched = [path.parent, *folders] if is_quoted else folders
            places = [folder / os.fsdecode(name) for folder in searched]
            first = next((at for at, place in enumerate(places) if os.path.isfile(place)), None)  # noqa: PTH113
            if first is not None:
                waiting += places[: first + 1]
            elif is_quoted:  # a missing <header> is taken to be the system's
                waiting += places
    return found
