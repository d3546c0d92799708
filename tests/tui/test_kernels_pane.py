import pytest

from tests.tui.driving import drives, opened

KERNEL = """#include "tile.h"
namespace img {
template <int RADIUS> __global__ void blur(float* out) {
    __shared__ float tile[TILE];
    tile[threadIdx.x] = out[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = tile[threadIdx.x + RADIUS];
}
template __global__ void blur<5>(float*);
}
#ifdef EXTRA
__global__ void extra(float* out) { *out = 1; }
#endif
"""

either_compiler = pytest.mark.parametrize(
    "compiler", ["NVRTC", pytest.param("nvcc", marks=pytest.mark.nvcc)]
)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "tile.h").write_text("#define TILE 256\n")
    (tmp_path / "blur.cu").write_text(KERNEL)
    return tmp_path / "blur.cu"


@either_compiler
@drives
async def test_saves_recompile_and_errors_keep_the_last_good_rows(bench, source, compiler):
    async with opened(bench, source, gpu="h100") as user:
        await user.sees("img::blur<5>", "kernels")
        await user.sees(compiler)
        source.with_name("tile.h").write_text("#define TILE 512\n")
        await user.sees("2,048 ▲1024", "kernels")

        source.write_text(KERNEL.replace("__syncthreads();", "oops;"))
        await user.sees("from the last good build", "kernels")
        assert "blur.cu(6)" in "".join(user.screen("kernels").split())
        assert user.reads("img::blur<5>", "kernels")

        source.write_text(KERNEL)
        await user.until(lambda: not user.reads("last good build"))


@either_compiler
@drives
async def test_flags_can_be_edited(bench, source, compiler):
    async with opened(bench, source, gpu="h100") as user:
        await user.built()
        await user.press("c")
        await user.enters("-D EXTRA -std=c++20")
        await user.sees("extra new", "kernels")
        await user.press("slash", *"blur")
        await user.until(lambda: not user.reads("extra new", "kernels"))


@drives
async def test_the_block_size_and_the_selection_are_shared(bench):
    async with opened(bench, gpu="h100") as user:
        await user.built()
        await user.press("b")
        await user.enters("32,32")
        await user.sees("✗ window_sums", "kernels")
        await user.sees("block 32x32", "launch")
        await user.press("2", "down", "down")
        await user.sees("A recursive device function", "launch")
        await user.sees("uses recursion, so you must set its stack size", "kernels")
        await user.press("i")
        for text in ("descend(int, int*)", "walk(int)", "ptxas info"):
            await user.sees(text)
        for there, back in (("end", "home"), ("pagedown", "pageup")):
            assert not user.reads("Occupancy by shared memory")
            await user.press(there)
            await user.sees("Occupancy by shared memory")
            await user.press(back)
            await user.sees("descend(int, int*)")
