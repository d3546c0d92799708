import struct

import pytest

from cudascope.model.kernels.kernel import LaunchBounds
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import parameter_sizes, read_cubin
from cudascope.readers.binaries.elf import Elf
from cudascope.readers.binaries.span import Span
from tests.readers.made_binaries import KERNELS, compiled, figures, logged

RECURSIVE = """
__device__ int walk(int n) { return n < 2 ? 1 : walk(n - 1) * walk(n - 2); }
extern "C" __global__ void descend(int* p) { *p = walk(*p); }
"""
CALLERS = """
__device__ __noinline__ int down(int n) { return n ? down(n - 1) * n + leaf(n) : 0; }
__device__ __noinline__ int taken(int n) { volatile int a[9]; a[n % 9] = n; return a[n % 7]; }
__device__ int (*choices[])(int) = {taken, leaf};
extern "C" __global__ void recursive(int* p) { *p = down(*p); }
extern "C" __global__ void recursive_with_frame(int* p) {
    volatile int a[100];
    a[p[1]] = down(*p);
    *p = a[p[2]];
}
extern "C" __global__ void indirect(int* p) { *p = choices[p[1]](*p); }
extern "C" __global__ void direct(int* p) { *p = taken(*p); }
"""


def by_symbol(cubin):
    return {kernel.symbol: kernel for kernel in read_cubin(cubin)}


@pytest.mark.parametrize(
    "arch", ["sm_75", "sm_86", "sm_90", "sm_90a", "sm_100", "sm_100f", "sm_120a", "sm_121"]
)
def test_figures_equal_those_of_ptxas(arch):
    products = compiled(arch=arch)
    kernels = read_cubin(products.cubin, "here.cubin")
    assert figures(kernels) == figures(logged(products.log))
    assert {(k.arch, k.origin, k.spill_stores, k.linked) for k in kernels} == {
        (arch, "here.cubin", 0, False)
    }


def test_constant_memory_is_the_kernels_own_banks():
    products = compiled()
    expected = {kernel.symbol: kernel.constant for kernel in logged(products.log)}
    assert {k.symbol: k.constant for k in read_cubin(products.cubin)} == expected


def test_launch_bounds_and_clusters():
    source = KERNELS + 'extern "C" __global__ void __cluster_dims__(2, 1, 1) pair() {}'
    source += 'extern "C" __global__ void __block_size__((32, 2, 1)) exact() {}'
    kernels = by_symbol(compiled(source, "sm_90").cubin)
    assert kernels["plain"].bounds == LaunchBounds()
    assert kernels["tiled"].bounds == LaunchBounds(max_threads=256)
    assert kernels["pair"].bounds == LaunchBounds(cluster=(2, 1, 1))
    assert kernels["exact"].bounds.required_block == (32, 2, 1)


def test_a_stack_that_the_tools_could_not_size():
    (kernel,) = read_cubin(compiled(RECURSIVE, flags="-G").cubin)
    assert (kernel.stack_undetermined, kernel.cumulative_stack) == (True, None)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_an_optimised_cubin_shows_recursion_but_never_rules_it_out(arch):
    kernels = by_symbol(compiled(KERNELS + CALLERS, arch).cubin)
    assert {name: kernel.unbounded_stack for name, kernel in kernels.items()} == {
        **dict.fromkeys(["recursive", "recursive_with_frame"], True),
        **dict.fromkeys(["plain", "calls", "tiled", "direct", "indirect"], None),
    }
    assert kernels["recursive"].cumulative_stack is None


def test_a_linked_cubin_says_so_and_hides_the_device_runtime():
    source = 'extern "C" __global__ void child() {}\n'
    source += 'extern "C" __global__ void parent() { child<<<1, 1>>>(); }'
    kernels = by_symbol(compiled(source, flags="-rdc=true").cubin)
    assert {symbol: k.linked for symbol, k in kernels.items()} == {"child": True, "parent": True}


@pytest.mark.parametrize(("flags", "arch"), [(0x320532, "sm_50"), (0x320D5A, "sm_90a")])
def test_the_architecture_in_headers_from_cuda_11_and_12(flags, arch):
    cubin = bytearray(compiled().cubin)
    cubin[7:9] = b"\x33\x07"
    struct.pack_into("<I", cubin, 48, flags)
    assert {kernel.arch for kernel in read_cubin(bytes(cubin))} == {arch}


@pytest.mark.parametrize("arch", ["sm_80", "sm_100"])
def test_parameter_sizes(arch):
    source = KERNELS + "struct Big { char bytes[5000]; };\n"
    source += 'extern "C" __global__ void big(int* p, Big b) { *p = b.bytes[*p]; }\n'
    source += 'extern "C" __global__ void none() {}'
    cubin = compiled(source, arch).cubin
    assert parameter_sizes(cubin, "plain") == (8, 1, 8)
    assert parameter_sizes(cubin, "big") == (8, 5000)
    assert parameter_sizes(cubin, "none") == ()
    with pytest.raises(BadInputError, match="no kernel absent"):
        parameter_sizes(cubin, "absent")


def test_code_sections_that_do_not_give_their_symbol_as_in_cublas_nvjet():
    whole = compiled().cubin
    elf, bare = Elf(Span.of_bytes(whole)), bytearray(whole)
    for index, section in enumerate(elf.sections):
        if elf.names.startswith(b".text.", section.name_offset):
            info = elf.header.sections_offset + 64 * index + 44
            bare[info : info + 3] = bytes(3)
    assert bare != whole and read_cubin(bytes(bare)) == read_cubin(whole)
