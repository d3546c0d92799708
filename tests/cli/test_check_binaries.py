"""`check` on the code that a binary holds."""

import re
import subprocess
import sys

import pytest

from cudascope.compiler.nvrtc import Nvrtc
from cudascope.readers.binaries.fatbin import Image
from cudascope.readers.binaries.span import Span
from tests.readers.made_binaries import PROGRAM, PTX, compiled, entry, fatbin, host_elf

SOURCE = """
struct Table { char bytes[5000]; };
extern "C" __global__ void k(Table table, int* p) { *p = table.bytes[p[1]]; }
"""
HEAVY = """
extern "C" __global__ void k(volatile float* p) {
    float kept[100];
    _Pragma("unroll") for (int i = 0; i < 100; i++) kept[i] = p[i];
    _Pragma("unroll") for (int i = 0; i < 100; i++) p[i] = kept[99 - i];
}
"""
OTHER = 'extern "C" __global__ void other() {}'
MAJOR, MINOR = Nvrtc().version
NOW, OLD = f"{MAJOR}.{MINOR}", f"{MAJOR - 1}.8"


def cubin(number, source=SOURCE):
    return entry(compiled(source, f"sm_{number}").cubin, number=number, packing="zstd")


def ptx(number):
    return entry(compiled(SOURCE, f"sm_{number}").ptx.encode(), PTX, number, "lz4")


@pytest.fixture
def check(cli, tmp_path):
    def run(units, *options):
        path = tmp_path / "my app"
        path.write_bytes(host_elf(b"".join(fatbin(*unit) for unit in units), PROGRAM))
        return cli("check", path, "--kernel", "k", *options)

    return run


def code_of(done):
    return done.json["error"] and done.json["error"]["code"]


def test_no_code_for_the_gpu_gives_the_gencode(check):
    done = check([[cubin(80)]], "--gpu", "h100", "--json")
    assert (done.code, done.json["error"]["name"]) == (1, "cudaErrorNoKernelImageForDevice")
    (finding,) = done.json["findings"]
    assert finding["fixes"][0]["code"] == "-gencode arch=compute_90,code=sm_90"
    assert (done.json["loads"], done.json["parameter_bytes"]) == (None, 5008)


def test_only_the_kernels_own_translation_unit_counts(check):
    options = "--gpu", "h100", "--json"
    assert code_of(check([[cubin(90, OTHER)], [cubin(80)]], *options)) == 209
    assert code_of(check([[cubin(90, OTHER), cubin(80)]], *options)) == 500
    assert code_of(check([[cubin(80, OTHER)], [cubin(90)]], *options)) is None


@pytest.mark.parametrize(("driver", "code"), [(NOW, None), (f"{MAJOR}.0", 222), (OLD, 35)])
def test_ptx_needs_a_driver_that_reads_it(check, driver, code):
    done = check([[cubin(80), ptx(80)]], "--gpu", "h100", "--driver", driver, "--json")
    assert code_of(done) == (None if code == 222 and MINOR == 0 else code)
    assert done.json["loads"] == {"kind": "ptx", "arch": "sm_80", "has_kernel": True, "cuda": NOW}


def test_a_kernel_that_is_only_ptx_is_compiled_for_its_figures(check):
    done = check([[ptx(80)], [cubin(90, OTHER)]], "--gpu", "h100", "--block", 1024, "--json")
    assert (done.code, done.json["compiled_for"], done.json["max_threads"]) == (0, "sm_90", 1024)
    said = " ".join(check([[ptx(80)]], "--gpu", "h100").out.split())
    assert f"That needs a driver for CUDA {NOW} or later" in said
    assert code_of(check([[ptx(90)]], "--gpu", "a100", "--json")) == 209


def test_ptx_that_the_driver_compiles_is_not_judged_by_another_cubin(check, cli, tmp_path):
    light = cubin(80, 'extern "C" __global__ void k(volatile float* p) {}')
    units = [[light, entry(compiled(HEAVY, "sm_80").ptx.encode(), PTX, 80, "lz4")]]
    done = check(units, "--gpu", "h100", "--block", 1024, "--json")
    assert (code_of(done), done.json["compiled_for"]) == (701, "sm_90")
    rows = check(units, "--on", "a100", "--on", "h100", "--block", 1024, "--json").json["gpus"]
    assert [row["launchable"] for row in rows] == [True, False]
    report = cli("report", tmp_path / "my app", "--gpu", "h100", "--block", 1024, "--json")
    assert report.json["kernels"][0]["launchable"] is None


@pytest.mark.nvcc
@pytest.mark.parametrize("arch", ["sm_80", "compute_80"])
def test_ptx_keeps_the_register_cap_that_is_stored_with_it(cli, tmp_path, arch):
    (tmp_path / "k.cu").write_text(HEAVY)
    command = ["nvcc", "-c", f"-arch={arch}", "-maxrregcount=32", "k.cu"]
    subprocess.run(command, cwd=tmp_path, check=True)
    checked = cli("check", tmp_path / "k.o", "--gpu", "h100", "--block", 1024, "--json")
    assert (checked.code, checked.json["registers"]) == (0, 32)


def test_several_gpus(check):
    options = "--on", "t4", "--on", "4090", "--on", "h100", "--json"
    for images, launches in (([cubin(80)], False), ([cubin(80), ptx(80)], True)):
        rows = check([images], *options).json["gpus"]
        assert [row["launchable"] for row in rows] == [False, True, launches]


@pytest.mark.usefixtures("replayed_gpu")
def test_this_machines_driver_counts_only_for_its_own_gpu(check):
    assert check([[cubin(90)]], "--json").json["driver"] == "13.0"
    elsewhere = check([[cubin(90)]], "--gpu", "h100", "--json").json
    assert (elsewhere["driver"], elsewhere["unchecked"]) == (None, ["driver-version"])


def test_bare_files(cli, tmp_path):
    built, options = compiled(SOURCE, "sm_90"), ("--gpu", "h100", "--driver", OLD, "--json")
    (tmp_path / "k.cubin").write_bytes(built.cubin)
    (tmp_path / "k.ptx").write_text(built.ptx)
    assert code_of(cli("check", tmp_path / "k.cubin", *options)) == 200
    assert code_of(cli("check", tmp_path / "k.ptx", *options)) == 222


@pytest.mark.nvcc
@pytest.mark.parametrize("flags", ["", "-rdc=true", "-c"])
def test_nvccs_own_programs(cli, tmp_path, flags):
    (tmp_path / "k.cu").write_text(SOURCE + "int main() {}")
    targets = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=compute_90a"
    command = ["nvcc", *f"{flags} {targets}".split(), "k.cu", "-o", "app"]
    subprocess.run(command, cwd=tmp_path, check=True)
    for gpu, code in (("t4", 209), ("4090", None), ("h100", None), ("b200", 209)):
        assert code_of(cli("check", tmp_path / "app", "--gpu", gpu, "--json")) == code, gpu
    assert code_of(cli("check", tmp_path / "app", "--gpu", "a100", "--driver", 470, "--json")) == 35


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ("--stack 64k", 0, "reserves 16.5 GiB"),
        ("--stack-frame 400k", 1, "fail with cudaErrorMemoryAllocation (2)"),
        ("--cooperative --block 256", 0, "at most 1,056 blocks"),
        ("--parameters 40k", 1, "would not compile"),
        ("--grid 16 --cluster 16", 1, "--non-portable-cluster"),
        ("--grid 16 --cluster 16 --non-portable-cluster", 0, "would launch"),
    ],
)
def test_typed_figures(cli, options, code, words):
    done = cli("check", "--registers", 32, "--gpu", "h100", *options.split())
    assert (done.code, words in " ".join(done.out.split())) == (code, True)


def test_json_from_typed_figures_imports_nothing_heavy():
    command = "-X importtime -m cudascope check --registers 108 --block 1024 --gpu h100 --json"
    done = subprocess.run([sys.executable, *command.split()], capture_output=True, text=True)
    assert "cudaErrorLaunchOutOfResources" in done.stdout
    imported = set(re.findall(r"\| +([\w.]+)", done.stderr))
    assert "click" in imported
    heavy = "cuda.bindings cuda.pathfinder rich textual numpy pycxxfilt subprocess"
    assert not imported.intersection(heavy.split())


@pytest.mark.parametrize(
    ("flags", "gpu", "code"),
    [
        ("-gencode arch=compute_80,code=sm_80", "h100", 209),
        ("-gencode arch=compute_80,code=sm_80", "sm_86", None),
        ("-arch=compute_87 -code=sm_87", "sm_89", 209),
        ("-gencode arch=compute_80,code=[sm_80,compute_80]", "h100", None),
        ("-arch=sm_80", "sm_87", None),
    ],
)
def test_a_sources_flags_decide_what_loads(cli, tmp_path, flags, gpu, code):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    result = cli("check", tmp_path / "k.cu", "--gpu", gpu, "--nvcc-flags", flags, "--json").json
    assert (result["launchable"], (result["error"] or {}).get("code")) == (code is None, code)


@pytest.mark.nvcc
@pytest.mark.parametrize("target", ["k.cu", "k.cubin"])
def test_a_kernel_that_must_have_a_cluster(cli, tmp_path, target):
    (tmp_path / "k.cu").write_text("__global__ void __cluster_dims__() k() {}")
    subprocess.run(["nvcc", "-cubin", "-arch=sm_90", "k.cu"], cwd=tmp_path, check=True)
    asking = ["check", tmp_path / target, "--gpu", "h100"]
    assert [cli(*asking).code, cli(*asking, "--cluster", 2).code] == [1, 0]
    assert cli("report", *asking[1:], "--block", 256, "--fail-on", "launch").code == 0


def test_typed_figures_for_a_specific_target_may_have_more_static_shared_memory(cli):
    asking = ["check", "--registers", 32, "--shared", "64k", "--gpu"]
    assert [cli(*asking, gpu).code for gpu in ("sm_90", "sm_90a")] == [1, 0]


@pytest.mark.nvcc
@pytest.mark.parametrize("flags", ["-Xptxas -O0", "-maxrregcount=32", "-Xptxas -maxntid=1024,-v"])
def test_embedded_ptx_is_compiled_with_the_builds_ptxas_options(cli, tmp_path, flags):
    def registers(code, *flags):
        command = ["nvcc", "-fatbin", "-arch=compute_90", f"-code={code}", *flags, "k.cu"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        checked = cli("check", tmp_path / "k.fatbin", "--kernel", "k", "--gpu", "h100", "--json")
        return checked.json["registers"]

    (tmp_path / "k.cu").write_text(HEAVY)
    wanted = registers("sm_90", *flags.split())
    assert registers("compute_90", *flags.split()) == wanted != registers("sm_90")


def test_a_binary_cannot_make_ptxas_touch_files():
    stored = "-o /tmp/x -O2 --options-file=more -dlcm=cg --fmad false -O1;ls"
    image = Image("ptx", "sm_90", Span.of_bytes(b""), ptxas_options=stored)
    assert image.options_for_code == ["-O=2", "-dlcm=cg", "--fmad=false"]
