"""Gets a kernel's SASS with its source lines, and compares it with an earlier build's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from cudascope.actions.kernel.code import MachineCode, machine_code, rebuild, source_of
from cudascope.actions.workbench import Workbench
from cudascope.compiler.disassembly import kernel_functions
from cudascope.compiler.ptx.variants import with_line_information
from cudascope.model.kernels.kernel import Kernel, Place
from cudascope.model.kernels.sass import Function, Mix, has_lines
from cudascope.model.launches.launch import Source
from cudascope.model.paths import short_path
from cudascope.model.problems import ProblemError, stop_if_cancelled
from cudascope.readers.call_sites import is_newer, source_lines

_LONGEST_LINE = 300


class Earlier(Struct, frozen=True):
    """A kernel's instruction mix in an earlier build, or the reason why it is not available."""

    mix: Mix | None
    about: str  # names that build, as in "the last build", or says why there is no `mix`


class EarlierBuilds(Protocol):
    def before(self, code: MachineCode, mix: Mix) -> Earlier:
        """Returns the kernel's instruction mix in the previous build.

        It also stores the current `mix`, to compare with the next build.
        """


class Sass(Struct, frozen=True):
    kernel: Kernel
    functions: Sequence[Function]  # the kernel's own comes first
    mix: Mix
    earlier: Earlier
    texts: dict[Place, str] = {}  # of the source lines that are on this machine and unchanged
    notes: tuple[str, ...] = ()  # what is missing or out of date, and what to do about it


def kernel_sass(
    bench: Workbench,
    kernel: Kernel,
    sources: Sequence[Source],
    builds: EarlierBuilds,
    progress: Callable[[Sass], object] = lambda _: None,
) -> Sass:
    """Returns the SASS of a kernel and its callees, with source lines where possible.

    If the lines need a recompile, `progress` is first called with the SASS without source lines.
    """
    code = machine_code(bench, kernel, sources)
    functions = kernel_functions(code.cubin, code.kernel)
    mix = Mix.of(functions)
    notes = tuple(_caveats(kernel, code))
    sass = Sass(code.kernel, functions, mix, builds.before(code, mix), notes=notes)
    if has_lines(functions):
        return _with_texts(sass, None if kernel.stale is False else code.binary)
    if source_of(kernel, sources) is None:
        return _noting(sass, "No source lines. Build with -lineinfo, or give the .cu file.")
    progress(_noting(sass, "Compiling with -lineinfo, for the source lines…"))
    return _with_texts(_with_lines(bench, sass, kernel, sources), None)


def _caveats(kernel: Kernel, code: MachineCode) -> Iterator[str]:
    if code.binary and kernel.build.changed_input:
        yield f"Old code: it was built before {short_path(kernel.build.changed_input)} changed."
    if code.compiled_from:
        yield f"There is no cubin to read, so this was compiled from {code.compiled_from}."
    if code.kernel.awaits_link:
        yield "It is not linked yet, so its callees in other files are left out."


def _noting(sass: Sass, note: str) -> Sass:
    return replace(sass, notes=(*sass.notes, note))


def _with_lines(bench: Workbench, sass: Sass, kernel: Kernel, sources: Sequence[Source]) -> Sass:
    """Adds source lines to `sass`, by compiling the source again with -lineinfo."""
    source, lined = source_of(kernel, sources), list[Function]()
    assert source is not None
    with suppress(ProblemError):
        built = with_line_information(rebuild(bench, kernel, sources)[0])
        if (cubin := built.cubin or built.unlinked) and (found := built.kernel(kernel.symbol)):
            lined = kernel_functions(cubin, found)
    stop_if_cancelled()
    if not has_lines(lined):
        if source.path.endswith(".ptx"):
            return _noting(sass, "No source lines. Generate the PTX with -lineinfo.")
        why = f"compiling {short_path(source.path)} again gave none"
        return _noting(sass, f"No source lines: {why}. Build with -lineinfo.")
    # -lineinfo can change the code. A function gets lines only if its instructions are unchanged.
    twins = [next(_twins(each, lined), None) for each in sass.functions]
    functions = [
        _with_places(own, twin) if twin else own
        for own, twin in zip(sass.functions, twins, strict=True)
    ]
    sass = replace(sass, functions=functions)
    if all(twins):
        return sass
    if any(twins):
        why = "Some functions have no source lines: they are from another file, or compiled"
    else:
        why = "No source lines: the source compiled"
    return _noting(sass, f"{why} to other instructions with -lineinfo. Add that to your flags.")


def _twins(function: Function, others: Sequence[Function]) -> Iterator[Function]:
    """Yields the functions in `others` with the same name and instructions as `function`."""
    return (each for each in others if each.name == function.name and each.code == function.code)


def _with_places(function: Function, twin: Function) -> Function:
    pairs = zip(function.instructions, twin.instructions, strict=True)
    placed = tuple(replace(own, source=other.source) for own, other in pairs)
    return replace(function, instructions=placed)


def _with_texts(sass: Sass, binary: str | None) -> Sass:
    """Returns a copy of `sass` that includes the text of each source line.

    A source file that is newer than `binary` is skipped, since its lines may have moved.
    """
    places = {each.source for f in sass.functions for each in f.instructions if each.source}
    files, lines_of = sorted({place.file for place in places}), cache(source_lines)
    missing = [file for file in files if not lines_of(file)]
    changed = [file for file in files if binary and is_newer(file, binary)]
    texts = {
        place: lines_of(place.file)[place.line - 1].strip().expandtabs(1)[:_LONGEST_LINE]
        for place in places
        if place.file not in changed and place.line and place.line <= len(lines_of(place.file))
    }
    if missing:
        sass = _noting(sass, f"{_some_of(missing)} not on this machine.")
    if changed:
        why = "newer than the binary, so only line numbers are shown. Build again"
        sass = _noting(sass, f"{_some_of(changed)} {why}.")
    return replace(sass, texts=texts)


def _some_of(files: Sequence[str]) -> str:
    """Starts a sentence about some files, as in "a.cu is" or "a.cu and 2 more are"."""
    first = Place(files[0]).short
    return f"{first} and {len(files) - 1:,} more are" if files[1:] else f"{first} is"
