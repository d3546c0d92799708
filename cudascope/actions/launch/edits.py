"""Finds the source of a captured kernel, so that an edit to it can be replayed."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cudascope.actions.launch.captured import capture_of
from cudascope.actions.launch.lookup import source_to_launch
from cudascope.compiler.disassembly import kernel_functions
from cudascope.model.kernels.kernel import Kernel, Place
from cudascope.model.kernels.names import bare_name, short_name, stable_symbol
from cudascope.model.launches.launch import Launch, Source
from cudascope.model.launches.program import Program
from cudascope.model.problems import BadInputError, UnavailableError
from cudascope.readers.binaries.captures import is_capture, read_blob
from cudascope.readers.call_sites import is_users
from cudascope.system import watch


def current_code(
    launch: Launch, rows: Sequence[Kernel], sources: Sequence[Source], program: Program | None
) -> Source | None:
    """Finds the source file or binary that has the latest version of a captured kernel.

    It searches a report's `rows`, and falls back on the program's .cu file. Returns None if there
    is no such file, as for a kernel that is compiled at run time.
    """
    if (capture := capture_of(launch)) is None:
        return None
    name, bare = short_name(capture.symbol), bare_name(capture.symbol)
    namesakes = [
        row for row in rows if bare in (row.symbol or "") and short_name(row.symbol) == name
    ]
    namesakes.sort(key=lambda row: stable_symbol(row.symbol or "") != stable_symbol(capture.symbol))
    for row in namesakes:
        source = source_to_launch(row, sources)
        if source.path and not source.bundled and not is_capture(Path(source.path)):
            return source
    return program.source if program else None


def kernel_place(launch: Launch) -> Place | None:
    """Returns the file and line where a captured kernel's code starts in the user's sources.

    Returns None if the captured code has no line information, or none of its source files is found.
    """
    capture = capture_of(launch)
    assert capture is not None and launch.capture is not None
    cubin = read_blob(Path(launch.capture), capture.cubin)
    if b".debug_line\0" in cubin:
        with suppress(BadInputError, UnavailableError):
            places = (
                e.source for e in kernel_functions(cubin, Kernel(capture.symbol))[0].instructions
            )
            own = (each for each in places if each and is_users(each.file))
            return next((each for each in own if Path(each.file).is_file()), None)
    return None


def file_stamp(file: str) -> watch.Stamp:
    return watch.stamp(Path(file))
