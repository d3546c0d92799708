"""Finds the launch that a user names."""

import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.launch.captured import launch_of_capture
from cudascope.compiler.flags import Flags
from cudascope.model.hardware.occupancy import own_block
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.kernels.names import (
    NAME_WIDTH,
    UNNAMED,
    bare_name,
    fit_name,
    full_name,
    short_name,
)
from cudascope.model.kernels.selection import matching_kernels, template_of
from cudascope.model.launches.launch import SOURCE_SUFFIXES, Launch, Source
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError
from cudascope.project.launches import example_launches
from cudascope.readers.binaries import is_binary
from cudascope.readers.binaries.captures import is_capture

MOST_ROWS_TO_NAME = 300  # demangling more would hold up the cursor


def known_launches(flags: str = "") -> dict[str, Launch]:
    """Returns the examples' launches by name, with `flags` appended to each launch's flags."""
    return {
        name: replace(
            each, source=replace(each.source, flags=f"{each.source.flags} {flags}".strip())
        )
        for name, each in example_launches().items()
    }


def find_launch(name: str, flags: str = "") -> Launch:
    """Returns the launch of the example called `name`, or else of the file at the path `name`."""
    known = known_launches(flags)
    # An example wins over a file of the same name, such as the output of `nvcc saxpy.cu -o saxpy`.
    # The user can name that file as ./saxpy.
    if name in known:
        return known[name]
    path = Path(name)
    if not os.path.exists(name):  # noqa: PTH110
        if path.suffix or "/" in name:
            raise BadInputError(f"{name}: no such file")
        raise BadInputError(f"{name!r} is not a file or an example. Examples: {', '.join(known)}")
    if is_capture(path):
        return launch_of_capture(name)
    if not (is_binary(path) or (path.is_file() and name.endswith(SOURCE_SUFFIXES))):
        raise BadInputError(
            f"{name} holds no code to launch. Give a .cu or .ptx file, a cubin or another binary."
        )
    return Launch(name, Source(name, check_flags(flags)))


def with_code(launch: Launch, target: str, flags: str) -> Launch:
    """Applies --code, which replays a capture's data with the kernel from another file.

    That file, `target`, may be a source file, a binary or a second capture.
    """
    if launch.capture is None:
        raise BadInputError("--code is for a capture. To launch another file, name that file")
    other = find_launch(f"./{target}" if target in known_launches() else target, flags)
    # A second capture brings its own shape, since JIT compilers generate code for one shape.
    return replace(
        launch, source=other.source, shape=other.shape if other.capture else launch.shape
    )


def launch_of(source: Source, kernel: str) -> Launch:
    """Makes a launch of `kernel`. The launch is named "KERNEL in FILE", to keep names unique."""
    shown = kernel if len(kernel) <= NAME_WIDTH and kernel[:2] != "_Z" else _shortened(kernel)
    return Launch(f"{shown} in {source.path}" if source.path else shown, source, kernel)


def named_launch(source: Source, text: str) -> Launch:
    """Returns a `Launch` for the kernel or template instance that the user named in `text`."""
    if not (name := text.strip()):
        raise BadInputError("it needs a kernel's name")
    if "<" in name and not name.endswith(")"):
        template_of(name)
    return launch_of(source, name)


def launch_among(sources: Sequence[Source], text: str) -> Launch:
    """Makes a launch of the kernel whose name the user typed as `text`.

    It uses the first source file that has the name as a whole word, or else as part of a word, or
    else `sources[0]`.
    """
    launches = [named_launch(source, text) for source in sources]
    word = re.escape(bare_name(text.strip()))
    found = (
        each
        for pattern in (rf"\b{word}\b", word)
        for each in launches
        if re.search(pattern, source_text(each))
    )
    return next(found, launches[0])


def launch_of_row(row: Kernel, rows: Sequence[Kernel], sources: Sequence[Source]) -> Launch:
    """Returns a `Launch` for the kernel that a report shows in `row`.

    `rows` is the whole report, which is used to choose an unambiguous name for the kernel.
    """
    if row.origin and is_capture(Path(row.origin)):
        return launch_of_capture(row.origin)
    source = source_to_launch(row, sources)
    defined_in = row.build.defined_at.file if row.build.defined_at else None
    # Prefer a name with no parameter list, which still matches after the parameters are edited.
    names = []
    if len(rows) <= MOST_ROWS_TO_NAME or source in sources or source == row.build.source:
        own_file = (each for each in rows if each.origin == row.origin)
        compiled = row.build.source
        beside = [each for each in own_file if each.build.source == compiled or source != compiled]
        names = [
            name
            for name in (short_name(row.symbol), full_name(row.symbol))
            if len({each.symbol for each in matching_kernels(beside, name)}) == 1
        ]
    launch = launch_of(source, names[0] if names else row.symbol or UNNAMED)
    return replace(launch, defined_in=defined_in)


def rows_of(launch: Launch, rows: Sequence[Kernel]) -> Sequence[Kernel]:
    """Finds the report's rows for a launch's kernel."""
    if not launch.source.path:
        return []
    own = {form(launch.source.path) for form in (str, os.path.abspath, os.path.relpath)}
    beside = [
        row
        for row in rows
        if row.origin in own or (row.build.source and row.build.source.path in own)
    ]
    return matching_kernels(beside, launch.kernel) if launch.kernel else beside


def source_to_launch(row: Kernel, sources: Sequence[Source]) -> Source:
    """Returns the file to launch a kernel from: its source file if possible, or else its binary.

    A device-linked kernel is launched from its binary. If the kernel is known only from a log, the
    returned `Source` has an empty path.
    """
    if own := next((each for each in sources if each.path == row.origin), None):
        return own
    if row.build.source and not row.linked:
        return row.build.source
    path = Path(row.origin or "")
    if path.exists() and not is_binary(path):  # a log, or no file
        return Source("")
    return Source(row.origin or "", compiled_from=row.build.source)


def _shortened(kernel: str) -> str:
    """Shortens a kernel's name, and adds a checksum to keep it unique."""
    return f"{fit_name(kernel)} #{zlib.crc32(kernel.encode()):08x}"


def starting_shape(kernel: Kernel) -> Shape:
    """Returns a default shape: one block, or one cluster, within the kernel's launch bounds."""
    cluster = kernel.bounds and kernel.bounds.cluster
    return Shape(cluster or (1, 1, 1), own_block(kernel, None))


def check_flags(text: str) -> str:
    """Returns the flags without surrounding spaces. Raises if they can't be parsed."""
    Flags.parse(text)
    return text.strip()


def source_text(launch: Launch) -> str:
    path = launch.defined_in or launch.source.path
    if not path or is_binary(Path(path)):
        raise BadInputError("There is no source for this kernel. Open its .cu file.")
    try:
        return Path(path).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise BadInputError(f"can't read {path}: {error.strerror}") from None
