"""The user's own line, out of a stack that also holds CUDA's and a framework's."""

import re
import subprocess

import pytest

from cudascope.actions.sanitizer import read_fault
from cudascope.model.launches.origin import Access, HostStack, SourceLine
from cudascope.readers.call_sites import is_users, origin_of

# It prints its stack from the place where the hook would, without needing a GPU.
PROGRAM = """#include <cstdio>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
extern "C" int __wrap___cudaLaunchKernel() {
    void* frames[16];
    for (int at = 1, depth = backtrace(frames, 16); at < depth; ++at) {
        Dl_info symbol;
        link_map* object;
        dladdr1(frames[at], &symbol, (void**)&object, RTLD_DL_LINKMAP);
        printf("%lu %s\\n", (size_t)frames[at] - 1 - object->l_addr, object->l_name);
    }
    return 0;
}
template <int N> __global__ void fill(int* out) { *out = N; }
extern "C" int __wrap___cudaPushCallConfiguration() { return 0; }
extern "C" int __wrap___cudaPopCallConfiguration() { return 0; }
int main() {
    fill<3><<<1, 1>>>(nullptr);
    return puts("") < 0;
}
"""
WRAPPED = ("__cudaLaunchKernel", "__cudaPushCallConfiguration", "__cudaPopCallConfiguration")


@pytest.mark.nvcc
@pytest.mark.parametrize(("flags", "lines"), [(["-g"], [19]), (["-g", "-O2"], [19]), ([], [])])
def test_the_launch_is_found_past_nvccs_stubs(tmp_path, flags, lines):
    (tmp_path / "a.cu").write_text(PROGRAM)
    wraps = [f"-Xlinker=--wrap={name}" for name in WRAPPED]
    subprocess.run(["nvcc", *flags, *wraps, "a.cu", "-o", "a"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a"], text=True).split("\n")
    if not any(printed):
        pytest.skip("this nvcc launches through another call")
    frames = (line.partition(" ") for line in printed if line)
    native = tuple((path or str(tmp_path / "a"), int(offset)) for offset, _, path in frames)
    found = origin_of(HostStack(native), "_Z4fillILi3EEvPi").users_lines
    assert [each.line for each in found] == lines
    assert all(each.text == "fill<3><<<1, 1>>>(nullptr);" for each in found)


def test_the_first_function_of_a_file_from_nvcc_12_has_its_line(tmp_path):
    """There, no function from a header comes before the user's own."""
    generated = tmp_path / "tmpxft_1-6_user.cudafe1.cpp"
    generated.write_text('#line 2 "user.cu"\nint main() { return 0; }\n')
    (tmp_path / "user.cu").write_text("// a comment\nint main() { return 0; }\n")
    subprocess.run(["cc", "-xc", "-gdwarf-5", generated, "-o", "a"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["nm", tmp_path / "a"], text=True)
    main = int(re.search(r"(\w+) T main$", symbols, re.M)[1], 16)
    (found,) = origin_of(HostStack(((str(tmp_path / "a"), main),)), "k").users_lines
    assert (found.file, found.line) == (str(tmp_path / "user.cu"), 2)
    assert found.text == "int main() { return 0; }"


def test_the_innermost_python_line_outside_the_libraries(tmp_path):
    (tmp_path / "train.py").write_text("import torch\nloss = model(ids)\nmain()\n")
    files = ["/env/lib/python3.12/site-packages/torch/nn/functional.py", "<string>"]
    python = [SourceLine(file, 9) for file in files]
    python += [SourceLine(str(tmp_path / "train.py"), line) for line in (2, 3)]
    assert [each.text for each in origin_of(HostStack((), tuple(python)), "k").users_lines] == [
        "loss = model(ids)"
    ]


def test_a_projects_own_cuda_folder_is_not_the_toolkit(tmp_path):
    own, toolkit = tmp_path / "src/cuda/include", tmp_path / "cuda-13.0/include"
    for header in (own / "k.cuh", toolkit / "cuda_runtime.h"):
        header.parent.mkdir(parents=True)
        header.touch()
    assert is_users(f"{own}/k.cuh") and is_users("/home/me/cuda-raytracer/include/k.cuh")
    assert not is_users(f"{toolkit}/crt/host_runtime.h")


def test_the_sanitizers_report_of_a_fault_in_a_callee():
    log = """COMPUTE-SANITIZER
Stack overflow
    at $_Z4deepPil$_Z4downi+0x120 in /src/a.cu:23
    by thread (0,0,0) in block (0,0,0)
        Device Frame: _Z4deepPil+0x50 in /src/a.cu:29
    Saved host backtrace up to driver entry point at kernel launch time
        Host Frame: main in /src/a.cu:60 [0x9554]
                       in /src/a

ERROR SUMMARY: 2 errors"""
    marked = "\n".join(f"========= {line}" for line in log.split("\n"))
    fault = read_fault(marked, {"_Z4deepPil", "_Z4wildPil"})
    assert (fault.symbol, fault.source.line, fault.access) == ("_Z4deepPil", 23, None)
    assert read_fault("========= ERROR SUMMARY: 0 errors", {"_Z4deepPil"}) is None


def test_the_sanitizers_report_of_a_bad_access():
    log = """Invalid __shared__ write of size 4 bytes
    at tile+0x90 in /src/a.cu:11
    by thread (3,0,0) in block (0,1,0)
    Access to 0x2400 is out of bounds"""
    marked = "\n".join(f"========= {line}" for line in log.split("\n"))
    assert read_fault(marked, {"tile"}).access == Access(
        "write", "shared", 4, "0x2400", (3, 0, 0), (0, 1, 0)
    )


@pytest.mark.parametrize(
    ("file", "is_own"),
    [
        ("/home/nvidia/project/include/my.cuh", True),
        ("/srv/ros-packages/src/a.cu", True),
        ("/opt/wheels/nvidia/cu13/include/cuda_fp16.hpp", False),
        ("/home/nvidia/wheels/nvidia/curand/include/curand_kernel.h", False),
        ("/v/site-packages/flash/csrc/a.cu", False),
    ],
)
def test_a_users_folder_may_be_named_like_nvidias_or_pythons(file, is_own):
    assert is_users(file) == is_own
