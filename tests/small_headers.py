"""Makes nvcc skip the headers that the tests' small kernels don't use.

nvcc puts a megabyte of declarations before every source, and parsing them is most of a small
compile. Leaving out those below halves it. A source that needs one of them, or a C++ library such
as CUB or <vector>, fails to compile; its test then takes the mark `all_headers`.
"""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

# Defining a header's include guard leaves the header out.
GUARDS = [
    "__MATH_FUNCTIONS_H__",  # sinf, min, max and all of <cmath>
    "__DEVICE_FUNCTIONS_HPP__",  # the SIMD intrinsics, which call min and max
    "__DEVICE_DOUBLE_FUNCTIONS_H__",
    "__CHANNEL_DESCRIPTOR_H__",
    "__DRIVER_FUNCTIONS_H__",  # make_cudaExtent and the like
    "__VECTOR_FUNCTIONS_H__",  # make_int2 and the like
    "__SM_20_INTRINSICS_H__",  # __threadfence_system, clock64 and rounded double arithmetic
    "__SM_30_INTRINSICS_H__",  # warp shuffles and votes
    "__SM_32_ATOMIC_FUNCTIONS_H__",  # 64-bit atomicMin, atomicAnd and the like
    "__SM_61_INTRINSICS_H__",  # __dp2a and __dp4a
    "__SM_70_RT_H__",  # __match_any_sync and __nanosleep
    "__SM_80_RT_H__",  # warp reductions
    "__SM_90_RT_H__",  # clusters
    "__SM_100_RT_H__",
    "__SM_32_INTRINSICS_H__",  # __ldg and the other loads and stores with a cache hint
    "__SM_60_ATOMIC_FUNCTIONS_H__",  # atomics with a scope, or on doubles
    "__SURFACE_INDIRECT_FUNCTIONS_H__",
    "__TEXTURE_INDIRECT_FUNCTIONS_H__",
]
STAND_INS = Path(__file__).with_name("data") / "small_headers"

# Even this leaves out <cmath>'s Bessel functions and the like, which nothing needs.
ALL_HEADERS = "-D_GLIBCXX_BITS_SPECFUN_H"


@cache
def small_headers():
    """The value for NVCC_PREPEND_FLAGS. It is ALL_HEADERS if this toolkit's headers need more."""
    # nvcc's own -D would not reach the host compiler's last step, which includes them again.
    options = [f"-isystem{STAND_INS}", *(f"-D{guard}" for guard in GUARDS)]
    options.append("-ftrack-macro-expansion=0")  # only gcc's error messages use that tracking
    flags = f"{ALL_HEADERS} -Xcompiler={','.join(options)}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cu").write_text("__global__ void k() {}")
        trial = subprocess.run(
            ["nvcc", "-c", "k.cu"],
            cwd=folder,
            env=os.environ | {"NVCC_PREPEND_FLAGS": flags},
            capture_output=True,
        )
    return ALL_HEADERS if trial.returncode or trial.stderr else flags
