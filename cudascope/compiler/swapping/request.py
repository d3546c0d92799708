"""Returns a GPU module's code with probes added, if it needs them. The result is cached."""

import hashlib
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct, msgpack

from cudascope.compiler.swapping.choice import UnprobedError, chosen_image
from cudascope.model.hardware.architectures import architecture_of
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.counters import COUNTERS_SYMBOL, SILENT_CALLS
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import read_cubin
from cudascope.readers.binaries.fatbin import fatbin_images
from cudascope.readers.binaries.saved import package_stamps
from cudascope.readers.binaries.span import Span
from cudascope.system import processes, watch, wheels
from cudascope.system.cache import Cache
from cudascope.system.scratch import scratch_folder

_PTX_MALLOC = re.compile(rb"\smalloc\b")
# Larger cubins are not searched for recursion, since that would delay loading them.
_LARGEST_SEARCHED = 4 << 20
_PACKAGE = Path(__file__).parents[2]
_BUILDER = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from cudascope.compiler.swapping.relink import main; main(sys.argv[2])"
)


class Request(Struct, frozen=True):
    name: str
    arch: str
    fatbins: Sequence[bytes]  # the module's own, then those that it was linked from under -rdc
    can_fail_silently: bool = True  # it launches child grids or allocates
    recurses: bool = False


class Swap(Struct, frozen=True):
    name: str  # of a variable that only this probed code has
    probed: bytes
    original: bytes
    kernels: tuple[tuple[int, Kernel], ...]  # pairs of probed register count and original kernel
    prints_strings: bool
    measures_stack: bool = False


def swap_for(fatbins: Sequence[bytes], architectures: set[str]) -> Swap | None:
    """Returns a module's code with probes added, or None if the original should be loaded.

    Raises UnprobedError if the module launches child grids or calls malloc, but can't take probes.
    """
    arch = architecture_of(max(architectures, default=None))
    if arch is None or not fatbins:
        return None
    own = chosen_image(fatbins[0], arch)
    images = [own] if own else [chosen_image(each, arch) for each in fatbins[1:]]
    code = b"".join(image.read() for image in images if image)
    is_cubin = own is not None and own.kind == "cubin"
    can_fail_silently = _can_fail_silently(code, is_ptx=own is None or own.kind == "ptx")
    recurses = is_cubin and len(fatbins) == len(architectures) == 1 and _recurses(fatbins[0], code)
    if COUNTERS_SYMBOL.encode() in code or not (can_fail_silently or recurses):
        return None
    if len(architectures) > 1:
        raise UnprobedError("may run on GPUs of different kinds; set CUDA_VISIBLE_DEVICES")
    digest = hashlib.sha256(msgpack.encode((_recipe(), arch.name, fatbins))).hexdigest()
    name, store = f"cudascope_swap_{digest[:32]}", Cache()
    request = Request(name, arch.name, fatbins, can_fail_silently, recurses)
    if (answer := store.get(request.name)) is None:
        store.put(request.name, answer := _build(request))
    made: Swap | str = msgpack.decode(answer, type=Swap | str)
    if isinstance(made, str) and can_fail_silently:
        raise UnprobedError(made)
    # A module that only recurses can do without probes: they would just measure its stack.
    return None if isinstance(made, str) else made


def _can_fail_silently(code: bytes, *, is_ptx: bool) -> bool:
    names = (name.encode() for names in SILENT_CALLS.values() for name in names)
    return any(name in code for name in names) or (is_ptx and bool(_PTX_MALLOC.search(code)))


def _recurses(fatbin: bytes, cubin: bytes) -> bool:
    """Whether `cubin` has a recursive function and `fatbin` has the PTX needed to add probes.

    A cubin over 4 MiB is not searched, and gives False.
    """
    has_ptx = any(image.kind == "ptx" for image in fatbin_images(Span.of_bytes(fatbin)))
    if not has_ptx or len(cubin) > _LARGEST_SEARCHED:
        return False
    with suppress(BadInputError):
        return any(callee.recursive for each in read_cubin(cubin) for callee in each.callees)
    return False


@cache
def _recipe() -> str:
    """Returns a cache key that changes whenever cudascope's code or nvJitLink does."""
    return repr((package_stamps(), watch.stamp(wheels.wheel_file("lib/libnvJitLink.so.*"))))


def _build(request: Request) -> bytes:
    """Builds the probed module in a child process, and returns the child's encoded answer.

    nvJitLink may crash, and a crash in this process would end the user's program too.
    """
    with scratch_folder() as scratch:
        file = scratch / "module"
        file.write_bytes(msgpack.encode(request))
        command = [sys.executable, "-P", "-c", _BUILDER, str(_PACKAGE.parent), str(file)]
        done = processes.run(command)
        if done.exit_code != 0:
            last = done.output.strip().rpartition("\n")[2] or f"exit code {done.exit_code}"
            raise UnprobedError(f"could not be rebuilt with probes: {last}")
        return file.read_bytes()
