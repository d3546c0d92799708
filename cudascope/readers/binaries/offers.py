"""Lists, for each kernel in a binary, the cubins and PTX that the driver can choose from."""

import re
from collections.abc import Iterable, Mapping, Set
from functools import cache
from itertools import groupby
from pathlib import Path

from msgspec import Struct

from cudascope.model.hardware.versions import Version, cuda_of_ptx
from cudascope.model.launches.conditions import Binary, Code
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.containers import is_bare, naming
from cudascope.readers.binaries.cubin import Cubin
from cudascope.readers.binaries.fatbin import Image

PTX_ENTRY = re.compile(r"\.entry\s+([\w$]+)")

_PTX_VERSION = r"(?m)^\s*\.version\s+(\d{1,3})\.(\d{1,3})"
_BEFORE_RELEASE = b"Cuda compilation tools, release "
_RELEASE = re.compile(rb"(\d{1,3})\.(\d{1,3})")
_ELF_VERSION = slice(20, 24)


class Contents(Struct, frozen=True):
    """The kernels in a cubin or PTX image, and the image's CUDA version.

    For a cubin, the version is that of the toolkit that built it. For PTX, it is the oldest version
    that can compile it.
    """

    symbols: Set[str | None]
    cuda: Version | None


def toolkit_of(cubin: bytes) -> Version | None:
    """Returns the CUDA version that built a cubin, or None if the cubin doesn't record it."""
    # The ELF version is 129 for CUDA 12.9. In later cubins it is 1, so search for the release text.
    number = int.from_bytes(cubin[_ELF_VERSION], "little")
    if number >= 10:
        return divmod(number, 10)
    at = cubin.find(_BEFORE_RELEASE)  # much faster than a search with the pattern
    release = _RELEASE.match(cubin, at + len(_BEFORE_RELEASE)) if at >= 0 else None
    return (int(release[1]), int(release[2])) if release else None


def first_to_read(ptx: str) -> Version | None:
    """Returns the oldest CUDA version whose driver can compile this PTX, or None if unknown."""
    found = re.search(_PTX_VERSION, ptx)
    return cuda_of_ptx((int(found[1]), int(found[2]))) if found else None


def translation_units(found: Iterable[Image]) -> list[list[Image]]:
    """Groups images by their fatbin. The driver picks one image from each group."""
    return [list(unit) for _, unit in groupby(found, lambda image: image.unit)]


def offers(
    path: Path, units: Iterable[list[Image]], cubins: Mapping[int, Contents]
) -> dict[str | None, Binary]:
    """Maps each kernel's symbol to the cubins and PTX that the binary has for that kernel.

    `units` are the binary's images, grouped by fatbin. `cubins` has the contents of the cubins that
    were already read, keyed by `id(image)`.
    """
    with naming(path):
        uses_runtime = not is_bare(path)

    @cache  # a library's many kernels have only a few distinct values of `code`
    def binary(code: tuple[Code, ...]) -> Binary:
        return Binary(path.name, tuple(dict.fromkeys(code)), uses_runtime)

    by_symbol: dict[str | None, Binary] = {}
    for unit in units:
        held = _contents_of(unit, cubins)
        known = [each.symbols for each in held if each]
        everywhere = set(known[0]).intersection(*known) if known else set()
        usual = binary(_code_of(unit, held, next(iter(everywhere)))) if everywhere else None
        for symbol in set().union(*known):
            own = usual if usual and symbol in everywhere else binary(_code_of(unit, held, symbol))
            other = by_symbol.setdefault(symbol, own)
            if other is not own:  # several fatbins have a copy of this kernel
                by_symbol[symbol] = binary(other.code + own.code)
    return by_symbol


def _code_of(
    unit: list[Image], held: list[Contents | None], symbol: str | None
) -> tuple[Code, ...]:
    return tuple(
        Code(image.code.kind, image.arch, symbol in contents.symbols, contents.cuda)
        if contents
        else Code("lto" if image.kind == "lto" else "unknown", image.arch)
        for image, contents in zip(unit, held, strict=True)
    )


def _contents_of(unit: list[Image], cubins: Mapping[int, Contents]) -> list[Contents | None]:
    """Returns a list with the `Contents` of each image in one fatbin.

    An entry is None if its image is unreadable, or is neither a cubin nor PTX.
    """
    held = {id(each): cubins.get(id(each)) or _cubin(each) for each in unit if each.kind == "cubin"}
    assembled = {each.arch: held[id(each)] for each in unit if each.kind == "cubin"}
    return [
        _ptx(each, assembled.get(each.arch)) if each.kind == "ptx" else held.get(id(each))
        for each in unit
    ]


def _cubin(image: Image) -> Contents | None:
    try:
        kernels = Cubin(data := image.read(), image.arch).kernels(None)
    except BadInputError:
        return None
    return Contents({kernel.symbol for kernel in kernels}, toolkit_of(data))


def _ptx(image: Image, assembled: Contents | None) -> Contents | None:
    """Returns the kernel symbols and CUDA version of a PTX image, or None if it can't be read.

    `assembled` describes the cubin that was built from this PTX, if there is one.
    """
    # The cubin has the same kernels, so the PTX need not be decompressed.
    if assembled and image.ptx_version:
        return Contents(assembled.symbols, cuda_of_ptx(image.ptx_version))
    try:
        text = image.read().decode("utf-8", "replace")
    except BadInputError:
        return None
    return Contents(set(PTX_ENTRY.findall(text)), first_to_read(text))
