"""The record of one compile: what it read, wrote and printed, and how to repeat it."""

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cudascope.builds.recorder import Stamp, absolute
from cudascope.compiler.flags import Flags
from cudascope.model.kernels.kernel import Callee, Diagnostic, Kernel
from cudascope.model.launches.launch import Source
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.reader import read_each_cubin
from cudascope.readers.folders.binary_set import callable_functions
from cudascope.readers.folders.scan import is_in_a_check_folder
from cudascope.readers.log import LogParser

_NOT_CODE = (".d", ".ii", ".c", ".cpp", ".gpu", ".module_id", ".txt")


class Compile(Struct, frozen=True, eq=False):
    """One run of nvcc during a build, as the recorder saw it."""

    command: str  # the build that ran it
    sources: tuple[Source, ...]  # none for a link
    inputs: dict[str, int | None]  # each file's digest; None if it changed during the compile
    outputs: dict[str, Stamp | None]
    kernels: tuple[Kernel, ...]  # from the cubins that ptxas made; empty after a ccache hit
    warnings: tuple[Diagnostic, ...]
    defines: frozenset[str] = frozenset()  # the device functions that other files may call
    # What it printed about kernels and device functions, if the build has -Xptxas -v:
    logged: tuple[Kernel, ...] = ()
    logged_functions: tuple[Callee, ...] = ()
    is_temporary: bool = False  # the build deleted or moved its output
    absent: frozenset[str] | None = None  # the inputs that were gone when the build ended
    code: int | None = None  # the digest of its outputs' device code
    is_check: bool = False  # the build system ran it only to test the compiler

    @property
    def lost_its_sources(self) -> bool:
        """Whether the compile's source files have all been deleted since the build ended."""
        paths, absent = [each.path for each in self.sources], self.absent or ()
        return bool(paths) and not any(path in absent or Path(path).exists() for path in paths)


def outputs_of(compiles: Iterable[Compile]) -> set[Path]:
    return {Path(output) for each in compiles for output in each.outputs}


def parse_record(record: dict[str, Any], command: str) -> Compile:
    """Turns the record that recorder.py wrote for one run of nvcc into a `Compile`.

    `command` is the build command that ran nvcc.
    """
    folder, words, inputs = Path(record["folder"]), record["words"], record["inputs"]
    at = next((index for index, word in enumerate(words) if Path(word).name == "nvcc"), 0)
    # Add the flags from NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS only if the build changed those
    # variables. Otherwise cudascope's own compiles inherit them anyway.
    before, after = (
        shlex.split(value) if value != os.environ.get(name) else []
        for name, value in record["variables"].items()
    )
    flags = Flags.of([*before, *words[at + 1 :], *after]).from_folder(folder)
    nvcc = record["program"] if Path(record["program"]).name == "nvcc" else words[at]
    # An argument counts as a source only if the trace shows that it was read. The file itself may
    # be gone by now. An untraced source is left out, since nothing could show when it is stale.
    named = {each.name: absolute(str(folder), each.name) for each in flags.given}
    read = {name: path for name, path in named.items() if path in inputs}
    for_device_code = str(flags.for_device_code.without(*read))
    sources = tuple(
        Source(path, for_device_code, nvcc=str(folder / nvcc) if "/" in nvcc else nvcc)
        for path in read.values()
    )

    kernels: list[Kernel] = []
    defines: set[str] = set()
    # The tracer saved a copy of each cubin that ptxas made.
    for cubin in sorted(Path(record["cubins"]).glob("*")):
        with suppress(BadInputError):
            found, source = read_each_cubin(cubin), _source_of(cubin, sources)
            kernels += (
                replace(each, origin=None, binary=None).with_build(source=source)
                for each in found.report.kernels
            )
            defines |= callable_functions(found.unlinked)
    outputs = _products(record["outputs"], flags, str(folder))
    parser = LogParser.of(record["printed"])
    printed = parser.report()
    return Compile(
        command,
        sources,
        inputs,
        # Files that a build system makes to test the compiler don't count as outputs.
        outputs={path: outputs[path] for path in outputs if not is_in_a_check_folder(Path(path))},
        kernels=tuple(kernels),
        warnings=tuple(
            each
            for each in printed.diagnostics
            if each.severity != "error" and each.kind != "untied-spills"
        ),
        defines=frozenset(defines),
        logged=printed.kernels,
        logged_functions=tuple(parser.functions.values()),
    )


def _products(
    written: dict[str, Stamp | None], flags: Flags, folder: str
) -> dict[str, Stamp | None]:
    """Returns a compile's real outputs, such as a.o, from among all the files that it wrote.

    Side files, such as the dependency list a.d, are left out.
    """
    named = {absolute(folder, name) for name in flags.values("-o")} & written.keys()
    home = Path(absolute(folder, *flags.values("-odir")[-1:]))
    paths = named or [path for path in written if Path(path).parent == home]
    return {path: written[path] for path in paths if not path.endswith(_NOT_CODE)}


def _source_of(cubin: Path, sources: tuple[Source, ...]) -> Source | None:
    """Finds the source that a saved cubin was compiled from, or None if that is ambiguous.

    It matches on file names, since nvcc names a cubin after its source.
    """
    if len(sources) == 1:
        return sources[0]
    # Strip the process id that tracer.c adds, and nvcc's prefix for temporary files.
    name = re.sub(r"^\d+-(tmpxft_\w+-\d+_)?", "", cubin.name)
    named = [each for each in sources if name.startswith(f"{Path(each.path).stem}.")]
    return named[0] if len(named) == 1 else None
