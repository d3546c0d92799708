"""Work that a built program loses with no sign, counted by probes that are swapped in."""

import shutil
import subprocess

import pytest

from tests.gpu.test_programs import PROGRAMS, SHARING, causes, tuned

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]

SOURCE = PROGRAMS / "loses_work.cu"
BUILDS = {
    "rdc": ("-rdc=true", "-arch=sm_90"),
    "rdc-no-ptx": ("-rdc=true", "-arch=native"),
    "rdc-only-ptx": ("-rdc=true", "-arch=compute_90"),
    "rdc-debug": ("-rdc=true", "-arch=native", "-G", "--default-stream=per-thread"),
    "ptx": ("-arch=sm_90",),
    "older-ptx": ("-arch=sm_75",),
}


def built(path, *flags, source=SOURCE):
    subprocess.run(["nvcc", source, *flags, "-o", path], check=True)
    return path


def counted(cli, cause, *command):
    result = cli("run", "--json", "--", *command)
    assert (causes(result), result.json["unchecked"]) == ([(cause, "proved")], []), result.json
    return result.json["processes"][0]["probes"]


@pytest.mark.parametrize("flags", BUILDS.values(), ids=BUILDS)
def test_losses_are_counted_and_nothing_else_changes(cli, tmp_path, flags):
    program = built(tmp_path / "app", *flags)
    bare = subprocess.run([program, "healthy"], capture_output=True, text=True).stdout
    healthy = cli("run", "--json", "--", program, "healthy")
    assert (healthy.code, healthy.json["unchecked"]) == (0, []), healthy
    assert "hello 7" in bare and bare in healthy.err
    for way in ("malloc", "new"):
        probes = counted(cli, "heap", program, way)
        assert probes["allocations"] == 256 > probes["nulls"] >= 128
    if "-rdc=true" in flags:
        probes = counted(cli, "pending-launches", program, "children")
        assert probes["child_launches"] == 20480 > probes["dropped"] > 10000


@pytest.mark.parametrize("flags", [BUILDS["rdc"], BUILDS["ptx"]])
def test_a_refusal_has_the_figures_of_the_users_code(cli, tmp_path, flags):
    program = built(tmp_path / "app", *flags)
    own = {k["symbol"]: k["registers"] for k in cli("report", "--json", program).json["kernels"]}
    (refused,) = cli("run", "--json", "--", program, "refused").json["processes"][0]["refused"]
    assert (refused["code"], refused["registers"]) == (701, own["_Z5heavyPf"])


@pytest.mark.parametrize("cap", [(), ("-maxrregcount=40",)])
def test_check_compiles_ptx_as_the_driver_does(cli, tmp_path, cap):
    program = built(tmp_path / "app", *BUILDS["older-ptx"], *cap)
    (row,) = cli("run", "--json", "--kernels", "--", program, "refused").json["kernels"]
    checked = cli("check", program, "--kernel", "heavy", "--block", 1024, "--json").json
    assert checked["launchable"] == row["launchable"] == bool(cap)


@pytest.mark.alone
def test_launched_kernels_and_culprits_are_read_from_the_users_code(cli, tmp_path):
    program = built(tmp_path / "app", *BUILDS["rdc"])
    own = {k["symbol"]: k["registers"] for k in cli("report", "--json", program).json["kernels"]}
    (kernel,) = cli("run", "--json", "--kernels", "--", program, "children").json["kernels"]
    assert kernel["registers"] == own["_Z6parentv"]
    lists = built(tmp_path / "lists", *BUILDS["ptx"], "-lineinfo", source=PROGRAMS / "lists.cu")
    result = cli("run", "--json", "--locate", "--", lists)
    assert (causes(result), result.json["culprit"]["name"]) == ([("heap", "proved")], "build(int)")
    assert "lists.cu" in str(result.json["culprit"]["source"])


def test_tune_sees_drops_that_the_output_hides(cli, tmp_path):
    program = built(tmp_path / "app", *BUILDS["rdc-no-ptx"])
    limits = tuned(cli, "pending-launches", "--", "sh", "-c", f"date +%N; {program} children")
    assert 20480 <= limits["pending"] <= 20480 * 1.5


def test_with_no_ptx_and_no_rdc_the_heap_is_unchecked(cli, tmp_path):
    program = built(tmp_path / "app", "-arch=native")
    result = cli("tune", "--json", *SHARING, "--", program, "malloc").json
    assert (result["status"], "heap" in result["unchecked"]) == ("inconclusive", True)
    assert "-gencode" in result["reason"]


def test_a_library_is_probed_beside_a_module_that_cannot_be(cli, tmp_path):
    shared = ("-DLIBRARY", "-shared", "-Xcompiler=-fPIC")
    library = built(tmp_path / "libwork.so", *BUILDS["rdc-no-ptx"], *shared)
    (source := tmp_path / "main.cu").write_text(
        'extern "C" int work(const char*);\n'
        "__device__ void* got;\n__global__ void own() { got = malloc(8); }\n"
        'int main() { own<<<1, 1>>>(); return work("children"); }\n'
    )
    program = built(tmp_path / "app", "-arch=native", f"-Xlinker={library}", source=source)
    result = cli("run", "--json", "--", program)
    assert causes(result) == [("pending-launches", "proved")]
    assert result.json["unchecked"] == ["heap"]


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_link_time_optimisation(cli, tmp_path):
    program = built(tmp_path / "app", "-rdc=true", "-dlto", "-arch=sm_90")
    assert counted(cli, "pending-launches", program, "children")["child_launches"] == 20480


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_each_rank_counts_its_own_losses(cli, tmp_path):
    ranks = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2]
    program = built(tmp_path / "app", *BUILDS["rdc"])
    processes = cli("run", "--json", "--", *ranks, program, "children").json["processes"]
    assert [each["probes"]["child_launches"] for each in processes if each["gpu"]] == [20480] * 2


def test_a_cmake_project(cli, tmp_path):
    (tmp_path / "main.cpp").write_text(
        'extern "C" int work(const char*);\nint main() { return work("children"); }\n'
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES 90-real)\n"
        "project(app CXX CUDA)\nset(CMAKE_CUDA_SEPARABLE_COMPILATION ON)\n"
        f"add_library(work STATIC {SOURCE})\ntarget_compile_definitions(work PRIVATE LIBRARY)\n"
        "add_executable(app main.cpp)\ntarget_link_libraries(app work)\n"
    )
    subprocess.run("cmake -B build && cmake --build build", shell=True, check=True, cwd=tmp_path)
    assert counted(cli, "pending-launches", tmp_path / "build/app")["child_launches"] == 20480


@pytest.mark.parametrize("flags", [BUILDS["rdc"], BUILDS["ptx"]])
def test_the_heaps_peak_allows_for_what_was_freed(cli, tmp_path, flags):
    program = built(tmp_path / "app", *flags, source=PROGRAMS / "uses_limits.cu")
    probes = cli("run", "--json", "--", program).json["processes"][0]["probes"]
    assert 256 * 4096 <= probes["heap_peak"] <= 256 * 4096 * 65 // 64


def test_a_built_programs_stack_depth_is_measured(cli, tmp_path):
    program = built(tmp_path / "app", "-arch=sm_90", "-DSTACK", source=PROGRAMS / "uses_limits.cu")
    shallow = cli("run", "--json", "--", program, "5")
    assert (
        shallow.code == 0 and 5 * 120 <= shallow.json["processes"][0]["probes"]["stack_used"] < 1024
    )
    assert causes(cli("run", "--json", "--", program, "100"))[0] == ("stack-overflow", "proved")
    tuning = cli("tune", "--json", "--", program, "100").json
    assert 12_000 < tuning["limits"]["stack"] < 18_000 and len(tuning["trials"]) <= 5
