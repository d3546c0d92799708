"""Keeps the cubins of the user's last two builds in memory, so that their SASS can be compared.

The cubins are copied as each build ends, because the next build overwrites the binaries. The copies
stay compressed, and are disassembled only on request.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cudascope.actions.kernel.versions import version_of_binary, version_of_build
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.gpu import plain_arch
from cudascope.model.kernels.changes import Baseline, identity
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import Image, images
from cudascope.readers.binaries.span import Span

if TYPE_CHECKING:  # they load the compilers, which only a comparison needs
    from cudascope.actions.kernel.code import MachineCode
    from cudascope.actions.kernel.sass import Earlier
    from cudascope.model.kernels.sass import Mix

MOST_BYTES = 64 << 20  # of the cubins that are copied from one build's binaries

_Home = tuple[str, str]  # a file, and an architecture that it has kernels for


@dataclass
class _File:
    """The cubins that one build made for one source file or binary, for a single architecture."""

    version: str
    cubin: bytes | None = None  # of a source file
    images: list[Image] | None = None  # of a binary; empty if they can't be kept
    mixes: dict[object, "Mix"] = field(default_factory=dict)  # by a kernel's identity

    @property
    def size(self) -> int:
        return sum(each.stored.size for each in self.images or ())


@dataclass
class _Build:
    kernels: Sequence[Kernel]
    files: dict[_Home, _File]


class KeptBuilds:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._builds: list[_Build] = []  # the newest first

    def clear(self) -> None:
        self._builds = []

    def note(self, kernels: Sequence[Kernel]) -> bool:
        """Records a successful build, and returns whether any file changed since the last build.

        Added and removed files don't count. Call `copy_binaries` next.
        """
        last = self._builds[0].files if self._builds else {}
        files = {}
        for home, kernel in {_home(each): each for each in kernels if each.origin}.items():
            file = self._file_of(kernel)
            files[home] = (
                last[home] if home in last and last[home].version == file.version else file
            )
        # A rebuild that changed nothing must not push out the older code that is kept to compare.
        is_same = files.keys() == last.keys() and all(files[each] is last[each] for each in files)
        self._builds = [_Build(kernels, files), *self._builds[is_same:][:1]]
        return any(files[home] is not last[home] for home in files.keys() & last.keys())

    def copy_binaries(self) -> None:
        """Copies the newest build's cubins into memory, up to a total of MOST_BYTES."""
        files = next((build.files for build in self._builds), {})
        room = MOST_BYTES - sum(each.size for each in files.values())
        for (path, arch), file in files.items():
            if file.cubin is None and file.images is None:
                copies = _cubins_in(Path(path), arch, room)
                file.images = copies if version_of_binary(path) == file.version else []
                room -= file.size

    def before(self, code: "MachineCode", mix: "Mix") -> "Earlier":
        """Returns the kernel's instruction mix in the previous build.

        It also stores the current `mix`, to compare with the next build.
        """
        from cudascope.actions.kernel.sass import Earlier

        builds, kernel = self._builds, code.kernel
        file = builds[0].files.get(_home(kernel)) if builds else None
        if file is None:
            return Earlier(None, "the build left no file with this kernel's code")
        # The versions differ if the file has changed since the newest recorded build.
        if file.version == code.version:
            file.mixes[identity(kernel)] = mix
            now, builds = builds[0].kernels, builds[1:]
        else:
            now = [kernel]
        if not builds:
            return Earlier(None, "this is the first build since cudascope opened it")
        old = Baseline(builds[0].kernels).facing(now).counterpart(kernel)
        if old is None:
            return Earlier(None, f"the last build didn't have this kernel for {kernel.arch}")
        if found := _mix_of(old, builds[0].files.get(_home(old))):
            return Earlier(found, "the last build")
        return Earlier(None, "the last build's code was not kept, but this build's will be")

    def _file_of(self, kernel: Kernel) -> _File:
        source = kernel.build.source
        if source is None or source.path != kernel.origin:
            return _File(version_of_binary(kernel.origin or ""))
        if known := self._bench.last_build(source, kernel.arch or ""):
            return _File(version_of_build(*known), known[0].cubin or known[0].unlinked, [])
        return _File("", None, [])


def _home(kernel: Kernel) -> _Home:
    return kernel.origin or "", kernel.arch or ""


def _cubins_in(binary: Path, arch: str, room: int) -> list[Image]:
    """Copies a binary's cubins for `arch`, or returns [] if their total exceeds `room` bytes."""
    found = []
    with suppress(BadInputError, OSError):
        for image in images(binary):
            if image.kind == "cubin" and plain_arch(image.arch) == plain_arch(arch):
                found.append(image)
                if (room := room - image.stored.size) < 0:
                    return []
        return [replace(each, stored=Span.of_bytes(each.stored.read())) for each in found]
    return []


def _mix_of(kernel: Kernel, file: _File | None) -> "Mix | None":
    """Returns the kernel's instruction mix in `file`, or None if its code was not kept."""
    from cudascope.actions.kernel.code import cubin_among
    from cudascope.compiler.disassembly import kernel_functions
    from cudascope.model.kernels.sass import Mix

    if file is None:
        return None
    key = identity(kernel)
    if key not in file.mixes and (cubin := file.cubin or cubin_among(file.images or (), kernel)):
        file.mixes[key] = Mix.of(kernel_functions(cubin, kernel))
    return file.mixes.get(key)
