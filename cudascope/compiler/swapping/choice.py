"""Works out which of a module's images the driver runs, and that image's source PTX or cubins.

Probes must be added to the code that really runs. Code for other architectures was compiled with a
different `__CUDA_ARCH__`, so it may compute something else.
"""

from collections.abc import Sequence

from msgspec import Struct

from cudascope.model.hardware.architectures import architecture_of
from cudascope.model.hardware.compatibility import ORIN_JOINS_FAMILY, chosen_code
from cudascope.model.hardware.gpu import Architecture, plain_arch
from cudascope.model.hardware.versions import Version
from cudascope.model.launches.conditions import Code
from cudascope.model.problems import ProblemError
from cudascope.readers.binaries.cubin import virtual_arch_number
from cudascope.readers.binaries.fatbin import Image, fatbin_images
from cudascope.readers.binaries.span import Span

# ptxas options to leave out: they don't affect the code, or the linker sets them itself.
_NOT_FOR_CODE = ("-v", "--verbose", "-c", "--compile-only", "--generate-line-info", "-lineinfo")


class UnprobedError(ProblemError):
    """Raised when probes can't be added to a module.

    The message has no subject, as in "has no code for sm_90". It is shown after "A module of FILE".
    """


class RunningCode(Struct, frozen=True):
    cubin: Image | None  # None where the driver would compile or link it
    parts: list[Image]  # the PTX or relocatable cubins that it is made of
    target: str
    ptxas_options: tuple[str, ...]


def chosen_image(fatbin: bytes, gpu: Architecture) -> Image | None:
    """Returns the fatbin's image that the driver would load on this GPU."""
    return _best(_images(fatbin), gpu)


def running_code(fatbins: Sequence[bytes], gpu: Architecture) -> RunningCode:
    """Finds a module's code for `gpu`, and the PTX or cubins that the code was built from.

    `fatbins` holds the module's own fatbin first, and then any fatbins that it was linked from.
    Raises UnprobedError if the PTX or cubins are missing or can't be identified for certain.
    """
    own, *linked_from = map(_images, fatbins)
    loaded = _certain(own, gpu)
    cubin = loaded if loaded and loaded.kind == "cubin" else None
    if linked_from:
        parts = [_linked_part(images, cubin, gpu) for images in linked_from]
    elif loaded is None:
        raise UnprobedError(f"has no code for {gpu.name}")
    else:
        parts = [_source_of(cubin, own) if cubin else loaded]
    specific = (each.arch for each in parts if plain_arch(each.arch) == gpu.name)
    target = cubin.arch if cubin else max(specific, key=len, default=gpu.name)
    return RunningCode(cubin, parts, target, _ptxas_options(parts))


def _images(fatbin: bytes) -> list[Image]:
    return list(fatbin_images(Span.of_bytes(fatbin)))


def _best(images: list[Image], gpu: Architecture, driver: Version | None = None) -> Image | None:
    offered = {each.code: each for each in images}
    code = chosen_code(tuple(offered), gpu, driver)
    return offered[code] if code else None


def _certain(images: list[Image], gpu: Architecture) -> Image | None:
    """Returns the image that the driver would load, or None if none can run on the GPU.

    Raises UnprobedError if the choice depends on the driver's version, or two images tie.
    """
    best = _best(images, gpu)
    rivals = _best(images[::-1], gpu), _best(images, gpu, ORIN_JOINS_FAMILY)
    if any(each is not best for each in rivals):
        raise UnprobedError(f"has several images that might load; build it for {gpu.name} only")
    return best


def _source_of(cubin: Image, images: list[Image]) -> Image:
    """Finds, among `images`, the PTX that `cubin` was assembled from, or raises UnprobedError."""
    number = virtual_arch_number(cubin.read())
    if number is None:
        raise UnprobedError("has a cubin that doesn't name its PTX; add -rdc=true")
    target = f"{number}{cubin.arch.removeprefix(plain_arch(cubin.arch))}"
    for image in images:
        if (image.kind, image.arch) == ("ptx", f"sm_{target}"):
            return image
    raise UnprobedError(
        f"runs its {cubin.arch} cubin, and has no PTX of that code to add probes to; "
        f"add -gencode arch=compute_{target},code=compute_{target} or -rdc=true"
    )


def _linked_part(images: list[Image], cubin: Image | None, gpu: Architecture) -> Image:
    """Returns the one of `images` that was linked into `cubin`.

    `images` are the cubins and PTX compiled from one source file. `cubin` is None if the driver
    does the link. Raises UnprobedError if it is unclear which image was linked, or if probes can't
    be added to that image.
    """
    target = cubin.arch if cubin else gpu.name
    linked_for = architecture_of(target) or gpu
    part = _certain(images, linked_for)
    # With -dlto, the link took the part's intermediate code, which can't be probed.
    intermediate = _newest([each for each in images if each.kind == "lto"], linked_for)
    if part is None or intermediate not in (None, part.arch):
        wanted = (intermediate or target).replace("sm_", "compute_")
        raise UnprobedError(
            "has no PTX or relocatable cubin of the code that runs to add probes to; "
            f"add -gencode arch={wanted},code={wanted}"
        )
    # Unlike the driver, nvlink prefers newer PTX to an older cubin. And for sm_90, nvlink 13.0
    # takes an sm_90a image where 13.5 doesn't.
    is_newest = plain_arch(_newest(images, linked_for) or "") == plain_arch(part.arch)
    if not is_newest or (cubin and part.arch.endswith("a") and part.arch != target):
        raise UnprobedError(
            f"may have been linked from any of several images; build it for {target} only"
        )
    return part


def _newest(images: list[Image], gpu: Architecture) -> str | None:
    """Returns the newest architecture in `images` that is not too new for `gpu`, or None."""
    # Judge every image as PTX, which also runs on later GPUs.
    code = chosen_code(tuple(Code("ptx", each.arch) for each in images), gpu, None)
    return code.arch if code else None


def _ptxas_options(parts: list[Image]) -> tuple[str, ...]:
    """Returns the ptxas options of the user's build. Some, such as --fmad=false, change results."""
    each_parts = {
        tuple(word for word in part.ptxas_options.split() if word not in _NOT_FOR_CODE)
        for part in parts
        if part.kind == "ptx"
    }
    if len(each_parts) > 1:
        raise UnprobedError(
            "is linked from PTX files with different ptxas options; build them for this GPU"
        )
    return next(iter(each_parts), ())
