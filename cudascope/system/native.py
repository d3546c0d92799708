"""Compiles cudascope's own small C libraries on first use, into the user's private cache."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from cudascope.model.problems import UnavailableError
from cudascope.system import processes
from cudascope.system.cache import Cache
from cudascope.system.scratch import scratch_folder

_FLAGS = ("-O2", "-std=gnu11", "-fPIC", "-fvisibility=hidden")


def native_library(
    name: str,
    sources: Sequence[Path],
    *,
    flags: Sequence[str] = (),
    libraries: Sequence[str] = (),
    ignore_cc: bool = False,
) -> Path:
    """Returns the path of a shared library built from `sources`, compiling it if it isn't cached.

    Include the header files in `sources`, so that editing a header also rebuilds the library.
    """
    # One home folder may serve nodes with different processors and C libraries.
    machine = os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")
    key = hashlib.sha256(repr((_FLAGS, sources, flags, libraries, machine)).encode())
    for source in sources:
        key.update(source.read_bytes())

    def build() -> bytes:
        units = [each for each in sources if each.suffix == ".c"]
        return _build(name, [*_compiler(name, ignore_cc), *_FLAGS, *flags], units, libraries)

    return Cache().path(f"{name}-{key.hexdigest()}", build)


def _compiler(name: str, ignore_cc: bool) -> list[str]:
    """Returns the C compiler's command: $CC if set, or else cc, gcc or clang from PATH.

    With `ignore_cc`, $CC is used only if PATH has no compiler. Raises if none is found.
    """
    found = [*filter(None, map(shutil.which, ("cc", "gcc", "clang")))][:1]
    try:
        compiler = found if found and ignore_cc else shlex.split(os.environ.get("CC", "")) or found
    except ValueError as error:
        raise UnavailableError(f"can't read $CC: {error}") from None
    if not compiler:
        raise UnavailableError(
            f"The {name} is compiled on first use, and there is no C compiler here. "
            "Run `module load gcc`, or set CC."
        )
    return compiler


def _build(name: str, compiler: list[str], units: list[Path], libraries: Sequence[str]) -> bytes:
    # Imported here, because it would add 5 ms to every build that finds the library cached.
    from cudascope.system.parallel import in_parallel

    def make(output: Path, *arguments: str | Path) -> Path:
        done = processes.run([*compiler, *arguments, "-o", output])
        if done.exit_code != 0:
            raise UnavailableError(f"The {name} did not compile:\n{done.output[-2000:]}")
        return output

    with scratch_folder() as scratch:
        objects = in_parallel(lambda unit: make(scratch / f"{unit.stem}.o", "-c", unit), units)
        return make(scratch / "library.so", "-shared", *objects, *libraries).read_bytes()
