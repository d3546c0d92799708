import subprocess

import pytest

from cudascope.compiler.loaded_kernels import LoadedKernels
from cudascope.model.kernels.kernel import Kernel

SOURCE = """
#include <cstdio>
__device__ __noinline__ int down(int n) {
    volatile int a[8]; a[n & 7] = n; return n ? down(n - 1) + a[1] : 0;
}
__device__ __noinline__ int* get(int n) { volatile int a[8]; a[n] = n; return new int[a[1]]; }
__device__ __noinline__ int twice(int n) { return 2 * n; }
__device__ int (*table[])(int) = {twice, down};
extern "C" {
__global__ void allocates(int** out) { *out = get(**out); }
__global__ void pointer(int* out) { *out = table[*out](3); }
__global__ void recursive(int n, int* out) { *out = down(n); }
__global__ void dynamic(int n, int* out) {
    volatile int* p = (int*)alloca(n); *p = 1; *out = p[n / 8];
}
__global__ void overrun(int n, float* out) {
    volatile int a[8]; a[n] = 1; *out /= a[2]; printf("x");
}
__global__ void sized(int* out) { __shared__ int a[8]; a[*out] = 1; *out = a[out[1]]; }
__global__ void unsized(int* out) { extern __shared__ int b[]; *out = b[*out]; }
}
"""


@pytest.mark.nvcc
@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120", "sm_90 -G"])
def test_a_cubin_alone_shows_what_each_kernel_can_do(tmp_path, arch):
    (tmp_path / "k.cu").write_text(SOURCE)
    subprocess.run(["nvcc", "-cubin", *f"-arch={arch}".split(), "k.cu"], cwd=tmp_path, check=True)
    loaded = LoadedKernels()
    loaded.add([tmp_path / "k.cubin"])

    def behaviour(name):
        return loaded.described(Kernel(name), 1, tmp_path / "none").behaviour

    hazards = {"recursive": ("recursion",), "dynamic": ("alloca",), "overrun": (), "allocates": ()}
    assert {name: behaviour(name).stack_hazards for name in hazards} == hazards
    assert "indirect calls" in behaviour("pointer").stack_hazards
    calls = {"allocates": ("malloc",), "overrun": ("printf",), "recursive": ()}
    assert {name: behaviour(name).device_calls for name in calls} == calls
    uses = {"sized": False, "unsized": "-G" not in arch}  # -G uses generic loads, which hide it
    assert {name: behaviour(name).extern_shared for name in uses} == uses
