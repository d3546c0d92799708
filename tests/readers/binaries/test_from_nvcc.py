import os
import subprocess

import pytest

from cudascope.readers.binaries import images, read_binary
from cudascope.readers.folders.binary_set import BinarySet
from tests.readers.made_binaries import KERNELS, figures, logged

pytestmark = [pytest.mark.nvcc, pytest.mark.all_headers]

TWO_ARCHITECTURES = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a"
CALLER = """
__device__ float heavy(float* p);
__global__ void caller(float* p) {
    __shared__ float tile[500];
    tile[threadIdx.x] = heavy(p);
    __syncthreads();
    *p = tile[3];
}
int main() { caller<<<1, 1>>>(nullptr); }
"""
CALLEE = """
__device__ float heavy(float* p) {
    float v[60], sum = 0;
    for (int i = 0; i < 60; i++) v[i] = ((volatile float*)p)[i];
    for (int i = 0; i < 60; i++) sum += v[i] * v[59 - i];
    return sum;
}
"""


def run(folder, command):
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_every_product_has_the_figures_of_the_log(tmp_path):
    (tmp_path / "k.cu").write_text(KERNELS + "int main() {}")
    log = run(tmp_path, f"nvcc -c k.cu -Xcompiler -fPIC -Xptxas -v {TWO_ARCHITECTURES}")
    run(tmp_path, "ar rc libk.a k.o")
    run(tmp_path, "ar rcT libthin.a k.o")
    run(tmp_path, "ar rcT libnested.a libk.a")
    run(tmp_path, "nvcc -shared k.o -o libk.so")
    run(tmp_path, "nvcc k.o -o program")
    run(tmp_path, "strip program -o stripped")
    assert len(logged(log)) == 6
    for name in ("k.o", "libk.a", "libthin.a", "libnested.a", "libk.so", "program", "stripped"):
        report = read_binary(tmp_path / name)
        assert (figures(report.kernels), report.diagnostics) == (figures(logged(log)), ()), name


@pytest.mark.parametrize(
    ("mode", "packing", "arch"),
    [("none", None, "sm_75"), ("speed", "lz4", "sm_100f"), ("size", "zstd", "sm_120a")],
)
def test_compression_modes(tmp_path, mode, packing, arch):
    (tmp_path / "k.cu").write_text(KERNELS)
    flags = f"--compress-mode={mode}" + (" -Xfatbin -compress-all" if packing else "")
    log = run(tmp_path, f"nvcc -fatbin k.cu -arch={arch} -Xptxas -v {flags}")
    found = {image.kind: image for image in images(tmp_path / "k.fatbin")}
    assert (found["cubin"].packing, found["cubin"].arch) == (packing, arch)
    assert b".entry tiled" in found["ptx"].read()
    assert figures(read_binary(tmp_path / "k.fatbin").kernels) == figures(logged(log))


@pytest.mark.parametrize(("code", "message"), [("compute_80", "only PTX"), ("lto_80", "link-time")])
def test_code_that_is_not_compiled_yet(tmp_path, code, message):
    (tmp_path / "k.cu").write_text(KERNELS)
    run(tmp_path, f"nvcc -fatbin -rdc=true k.cu -gencode=arch=compute_80,code={code}")
    assert message in read_binary(tmp_path / "k.fatbin").diagnostics[0].message


def test_separable_compilation(tmp_path):
    (tmp_path / "caller.cu").write_text(CALLER)
    (tmp_path / "callee.cu").write_text(CALLEE)
    compile_log = run(tmp_path, "nvcc -dc -arch=sm_90 -Xptxas -v caller.cu callee.cu")
    run(tmp_path, "nvcc -dlink -arch=sm_90 caller.o callee.o -o link.o")
    run(tmp_path, "ar rc liball.a caller.o callee.o link.o")
    link_log = run(tmp_path, "nvcc -arch=sm_90 -Xnvlink -v caller.o callee.o -o program")

    (unlinked,) = read_binary(tmp_path / "caller.o").kernels
    assert figures([unlinked]) == figures(logged(compile_log))
    assert (unlinked.linked, unlinked.shared) == (False, 2000)
    for name in ("link.o", "liball.a", "program"):
        (linked,) = read_binary(tmp_path / name).kernels
        assert figures([linked]) == figures(logged(compile_log + link_log)), name
        assert linked.linked
    assert linked.registers > unlinked.registers

    products = BinarySet([tmp_path])
    assert products.refresh().kernels == (linked,)
    os.utime(tmp_path / "caller.o")
    (again,) = products.refresh().kernels
    assert (figures([again]), again.origin) == (figures([unlinked]), unlinked.origin)
