"""Finds the cubins and PTX that the driver could load for a kernel."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cudascope.compiler.flags import Flags
from cudascope.compiler.ptx.module import Module
from cudascope.model.hardware.architectures import ptx_target
from cudascope.model.hardware.compatibility import Fit, fit
from cudascope.model.hardware.gpu import Architecture
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.conditions import Binary, Code
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import Image, images
from cudascope.readers.binaries.containers import naming
from cudascope.readers.binaries.offers import first_to_read, offers, translation_units


def offered_by_binary(path: Path, symbol: str) -> Binary | None:
    """Lists a binary's cubins and PTX for one kernel, or returns None if the kernel isn't there.

    Unlike `read_binary`, this also finds a kernel that exists only as PTX.
    """
    with naming(path):
        units = translation_units(_readable(path))
        holding = [unit for unit in units if any(_holds(image, symbol) for image in unit)]
    return offers(path, holding, {}).get(symbol)


def offered_by_source(path: Path, text: str, flags: Flags, arch: str) -> Binary | None:
    """Predicts which cubins or PTX the user's own build of this source would contain.

    It can predict this for a .ptx file, or if `flags` build only cubins and one is for `arch`.
    Otherwise it returns None.
    """
    if path.suffix == ".ptx":
        if (target := ptx_target(text)) is None:
            return None
        return Binary(path.name, (Code("ptx", target, True, first_to_read(text)),), False)
    if flags.embed_only_cubins and arch in flags.architectures:
        code = tuple(Code("cubin", each) for each in flags.architectures)
        return Binary("A build with these flags", code)
    return None


def ptx_kernels(path: Path) -> dict[Kernel, Module]:
    """Maps each kernel in a binary's PTX to its parsed PTX module.

    The PTX is not compiled, so the kernels have no register counts or other resource figures.
    """
    found: dict[Kernel, Module] = {}
    with naming(path):
        for image in (each for each in _readable(path) if each.kind == "ptx"):
            module = Module(image.read().decode("utf-8", "replace"))
            for symbol, function in module.functions.items():
                if function.is_kernel and function.body is not None:
                    found[Kernel(symbol, image.arch, origin=str(path))] = module
    return found


def images_of(path: Path, symbol: str, kind: str, gpu: Architecture | None) -> Iterator[Image]:
    """Yields the binary's cubins or PTX images that hold a kernel. `kind` is "cubin" or "ptx".

    The best match for `gpu` comes first.
    """

    # Images that run natively come before the rest. Within each group, the newest comes first.
    def rank(image: Image) -> tuple[bool, int]:
        runs = gpu is None or fit(image.arch, gpu) <= Fit.SAME_FAMILY
        return not runs, -int(re.sub(r"\D", "", image.arch))

    with naming(path):
        ranked = sorted((image for image in _readable(path) if image.kind == kind), key=rank)
        yield from (image for image in ranked if _holds(image, symbol))


def best_ptx(path: Path, symbol: str, gpu: Architecture | None) -> Image | None:
    """Returns the newest PTX of the kernel that can be compiled for the GPU."""
    found = images_of(path, symbol, "ptx", gpu)
    return next((each for each in found if gpu is None or fit(each.arch, gpu) < Fit.NEVER), None)


def _readable(path: Path) -> Iterator[Image]:
    """Yields the binary's images up to the first damaged one, without raising an error."""
    with suppress(BadInputError):
        yield from images(path)


def _holds(image: Image, symbol: str) -> bool:
    if image.kind not in ("cubin", "ptx"):
        return False
    data, name = image.read(), symbol.encode()
    if image.kind == "cubin":
        return b".text." + name + b"\0" in data
    return re.search(rb"\.entry\s+" + re.escape(name) + rb"[\s({]", data) is not None
