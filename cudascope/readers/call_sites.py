"""Finds the frames of a host stack that are in the user's code, and reads their source lines."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby, takewhile
from pathlib import Path

from msgspec.structs import replace

from cudascope.model.kernels.names import bare_name, short_name
from cudascope.model.launches.origin import HostStack, Origin, SourceLine
from cudascope.model.paths import package_path
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.elf import Elf
from cudascope.readers.binaries.span import Span
from cudascope.system import processes

_NVIDIAS = r"(?<!^/home)/nvidia/"  # a wheel or an SDK; on a Jetson, nvidia is also the user's name
_TOOLKIT_INCLUDE = re.compile(rf"^.*(?:/targets/[\w-]+|/cuda(?:-[\d.]+)?|{_NVIDIAS}\w+)/include/")
# Libraries, and the files that nvcc, Python and torch.compile generate.
_NOT_USERS = re.compile(
    r"^<|^/usr/(?:include|lib)|/include/c\+\+/|/lib/python3|(?:site|dist)-packages/"
    r"|/tmpxft_|\.cudafe1\.|/torchinductor_"
)
_LARGEST_SOURCE = 64 << 20
_LONGEST_LINE = 300

# Frames in these frameworks are not worth showing: they are the same for every model.
_FRAMEWORKS_OWN = re.compile(
    r"-packages/(?:torch|triton|cupy\w*|numba\w*|jax\w*|tensorflow|keras)/"
)
_TEMPLATE_LIBRARIES = ("thrust::", "cub::")


def origin_of(stack: HostStack, symbol: str | None = None) -> Origin:
    """Resolves a host stack to source lines, and picks out the lines in the user's own code.

    `symbol` is the kernel that was being launched, if any.
    """
    runs = groupby(stack.native, key=lambda frame: frame[0])
    native = [each for path, run in runs for each in _resolve(path, tuple(at for _, at in run))]
    in_python = _first_of_users(stack.python)
    # nvcc gives each kernel a host function of the same name, which only makes the launch.
    stub = bare_name(symbol)
    in_cpp = _first_of_users(
        each
        for each in native
        if "__device_stub" not in (each.function or "") and bare_name(each.function) != stub
        if not (stack.python or stack.backward) or Path(each.file).is_file()
    )
    inner_python = takewhile(lambda each: not is_users(each.file), stack.python)
    of_libraries = (
        with_text(each)
        for each in inner_python
        if package_path(each.file) and not _FRAMEWORKS_OWN.search(each.file)
    )
    called = list(takewhile(lambda each: each != in_cpp, native))[-1:] if in_cpp else []
    backward = _first_of_users(stack.backward)
    readable = (replace(each, function=short_name(each.function)) for each in native)
    return Origin(
        frames=(*readable, *stack.python, *stack.backward),
        users_lines=tuple(map(with_text, filter(None, [in_cpp, in_python]))),
        library_line=next(of_libraries, None),
        backward_line=backward and with_text(backward),
        operation=bare_name(called[0].function) if called and is_from_a_template(symbol) else None,
    )


def is_from_a_template(symbol: str | None) -> bool:
    """Whether a kernel comes from Thrust or CUB."""
    return short_name(symbol).startswith(_TEMPLATE_LIBRARIES)


def _first_of_users(frames: Iterable[SourceLine]) -> SourceLine | None:
    return next((each for each in frames if is_users(each.file)), None)


def with_text(line: SourceLine) -> SourceLine:
    lines = source_lines(line.file)
    is_there = 0 < line.line <= len(lines)
    return replace(line, text=lines[line.line - 1].strip()[:_LONGEST_LINE]) if is_there else line


def source_lines(file: str) -> list[str]:
    """Returns a source file's lines, or an empty list if it can't be read.

    The path may come from a binary's debug information, and so could be anything, even a device. So
    only a regular file of up to 64 MiB is read.
    """
    with suppress(OSError):
        if os.path.isfile(file) and Path(file).stat().st_size <= _LARGEST_SOURCE:  # noqa: PTH113
            return Path(file).read_text("utf-8-sig", "replace").split("\n")
    return []


def is_newer(file: str, than: str) -> bool:
    """Whether `file` was modified after the file `than`. It is False if either is missing."""
    try:
        return os.stat(file).st_mtime_ns > os.stat(than).st_mtime_ns  # noqa: PTH116
    except OSError:
        return False


@lru_cache(maxsize=1024)
def is_toolkit_header(file: str) -> bool:
    """Whether a file is one of the CUDA toolkit's headers, going by its path."""
    found = _TOOLKIT_INCLUDE.match(file)
    if found is None:
        return False
    # A user's project may have a cuda/include/ folder too, but with no cuda_runtime.h in it.
    return (
        bool(re.search(_NVIDIAS, found[0]))
        or not Path(found[0]).is_dir()
        or Path(found[0], "cuda_runtime.h").exists()
    )


def is_users(file: str) -> bool:
    return not (_NOT_USERS.search(file) or is_toolkit_header(file))


@lru_cache(maxsize=256)
def _resolve(binary: str, offsets: tuple[int, ...]) -> list[SourceLine]:
    """Looks up the function and source line of each offset in a binary, using addr2line.

    An offset in inlined code gives several lines. addr2line is installed with the linker, so a
    machine that built the program should have it.
    """
    if not (has_line_table(binary) and (tool := shutil.which("addr2line"))):
        return []
    output = processes.run([tool, "-f", "-i", "-e", binary, *map(hex, offsets)]).output
    return [_with_true_file(each, binary) for each in _frames(output)]


def _with_true_file(frame: SourceLine, binary: str) -> SourceLine:
    """Returns the frame with the real source file in place of nvcc's generated .cudafe1.cpp."""
    if not frame.file.endswith(".cudafe1.cpp"):
        return frame
    # With DWARF 5, addr2line wrongly attributes the first lines of the line table's file 1 (the
    # source) to file 0 (the generated file). The line number is right.
    return replace(frame, file=_first_source_files(binary).get(Path(frame.file).name, frame.file))


@lru_cache(maxsize=256)
def _first_source_files(binary: str) -> dict[str, str]:
    from cudascope.readers.binaries.dwarf import first_source_files  # pyelftools is slow to import

    return first_source_files(Path(binary))


def _frames(output: str) -> Iterator[SourceLine]:
    for function, file, line in re.findall(r"^(.*)\n(.+):([1-9]\d*)(?: \(.*\))?$", output, re.M):
        yield SourceLine(os.path.normpath(file), int(line), function=function)


@lru_cache(maxsize=256)
def has_line_table(binary: str) -> bool:
    try:
        return any(True for _ in Elf(Span.of_file(Path(binary))).named(b".debug_line"))
    except (BadInputError, OSError):
        return False
