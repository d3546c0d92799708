"""The record of one compile: what it read, wrote and reported, and how to repeat it."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cudascope.builds.recorder import Stamp, absolute
from cudascope.compiler.flags import Flags
from cudascope.model.kernels.kernel import Callee, Diagnostic, Kernel
from cudascope.model.launches.launch import Source
from cudascope.model.patterns import lazy_pattern

_ARCH = lazy_pattern(r"-arch[= ](sm_\w+)")
_NOT_CODE = (".d", ".ii", ".c", ".cpp", ".gpu", ".module_id", ".txt")


class Compile(Struct, frozen=True, eq=False):
    command: str  # the build that ran it
    sources: tuple[Source, ...]  # none for a link
    inputs: dict[str, int | None]  # with the digest of what it read; None if that was replaced
    outputs: dict[str, Stamp | None]
    kernels: tuple[Kernel, ...]  # by its own log; none after a hit in a compile cache
    functions: tuple[tuple[str | None, Callee], ...]  # device functions, with their architecture
    warnings: tuple[Diagnostic, ...]
    is_temporary: bool = False  # the build deleted or moved its output
    absent: frozenset[str] | None = None  # the inputs that were gone when the build ended


def parse_record(record: dict[str, Any], command: str) -> Compile:
    """`record` is what recorder.py wrote."""
    from cudascope.readers.log import LogParser  # a build starts sooner without it

    folder, words, inputs = Path(record["folder"]), record["words"], record["inputs"]
    at = next((index for index, word in enumerate(words) if Path(word).name == "nvcc"), 0)
    # cudascope's own compiles inherit these variables, unless the build set them itself.
    before, after = (
        shlex.split(value) if value != os.environ.get(name) else []
        for name, value in record["variables"].items()
    )
    flags = Flags.of([*before, *words[at + 1 :], *after]).from_folder(folder)
    nvcc = record["program"] if Path(record["program"]).name == "nvcc" else words[at]
    sources = tuple(
        Source(path, str(flags.for_device_code), nvcc=str(folder / nvcc) if "/" in nvcc else nvcc)
        for path in map(absolute, flags.files)
        if path in inputs  # or else nothing could show that its rows are stale
    )

    kernels: list[Kernel] = []
    functions: list[tuple[str | None, Callee]] = []
    runs = record["log"].split("\0")
    for arguments, text in zip(runs[1::2], runs[2::2], strict=True):
        arch = _ARCH.search(arguments)
        parser = LogParser.of(text, arch[1] if arch else None)
        source = _source_of_run(arguments, sources)
        kernels += (replace(each, source=source) for each in parser.report().kernels)
        functions += ((arch, each) for (_, arch), each in parser.functions.items())
    warnings = tuple(
        each
        for each in LogParser.of(record["errors"]).report().diagnostics
        if each.severity != "error" and each.kind != "untied-spills"
    )
    outputs = _products(record["outputs"], flags, str(folder))
    return Compile(command, sources, inputs, outputs, tuple(kernels), tuple(functions), warnings)


def _products(
    written: dict[str, Stamp | None], flags: Flags, folder: str
) -> dict[str, Stamp | None]:
    """What it was asked to make. Other files, such as a cache's, are shared between compiles."""
    named = {absolute(folder, name) for name in flags.values("-o")} & written.keys()
    home = Path(absolute(folder, *flags.values("-odir")[-1:]))
    paths = named or [path for path in written if Path(path).parent == home]
    return {path: written[path] for path in paths if not path.endswith(_NOT_CODE)}


def _source_of_run(arguments: str, sources: tuple[Source, ...]) -> Source | None:
    """nvcc names the PTX that it hands to ptxas after its source."""
    if len(sources) == 1:
        return sources[0]
    stems = {each: re.escape(Path(each.path).stem) for each in sources}
    named = [each for each in sources if re.search(rf"(?:-\d+_|[/ ]){stems[each]}\.", arguments)]
    return named[0] if len(named) == 1 else None
