"""`run` names the launch that failed, and --locate the line inside its kernel."""

import importlib.util
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cudascope.gpu.hook.running import Attached, run_with_hook
from tests.gpu.test_programs import PROGRAMS, causes, suspects

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]

SOURCE, SCRIPT = PROGRAMS / "faults.cu", PROGRAMS / "framework_faults.py"
FIRST = 11  # the number of the first launch after the innocent ones


def built(folder, *flags):
    subprocess.run(["nvcc", "-arch=native", *flags, SOURCE, "-o", folder / "faults"], check=True)
    return folder / "faults"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return built(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def with_lines(tmp_path_factory):
    return built(tmp_path_factory.mktemp("lines"), "-g", "-O2", "-lineinfo")


@pytest.fixture(scope="module")
def with_host_lines(tmp_path_factory):
    return built(tmp_path_factory.mktemp("host"), "-g")


def text_at(place):
    """The comment that ends the line."""
    line = Path(place["file"]).read_text().split("\n")[place["line"] - 1]
    return line.replace("//", "#").rpartition("# ")[2]


def script(name, *packages):
    if not all(map(importlib.util.find_spec, packages)):
        pytest.skip(f"needs {' and '.join(packages)}")
    return [sys.executable, SCRIPT, name]


def needs_sanitizer():
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")


@pytest.mark.parametrize(
    ("way", "name", "number", "cause"),
    [
        ("wild", "wild(int*, long)", FIRST + 1, "bad-address"),
        ("misaligned", "misaligned(char*)", FIRST, "bad-address"),
        ("assert", "checks(int*)", FIRST, "assertion"),
        ("joined", "trips(long, int*, long)", FIRST, "bad-address"),
        ("unawaited", "trips(long, int*, long)", FIRST, "bad-address"),
    ],
)
def test_the_first_run_names_the_launch_and_only_its_causes(cli, plain, way, name, number, cause):
    result = cli("run", "--json", "--", plain, way)
    culprit = result.json["culprit"]
    assert (culprit["name"], culprit["launch"]) == (name, number)
    assert (result.code, causes(result)) == (1, [(cause, "proved")])


def test_a_fault_is_heard_of_before_the_program_ends(plain):
    heard = []
    streams = Attached(timeout=8, on_outliving_a_fault=heard.extend)
    run_with_hook(["sh", "-c", f"{plain} wild; sleep 60"], {}, streams)
    assert [each.culprit.number for each in heard] == [FIRST + 1]


def test_with_blocking_launches(cli, plain, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    culprit = cli("run", "--json", "--", plain, "wild").json["culprit"]
    assert (culprit["launch"], culprit["grid"], culprit["block"]) == (
        FIRST + 1,
        [2, 1, 1],
        [64, 1, 1],
    )


def test_a_kernel_that_recurses_is_told_about_the_stack(cli, plain):
    result = cli("run", "--json", "--", plain, "deep")
    assert [cause for cause, _ in causes(result)] == ["stack-overflow", "bad-address"]


def test_kernels_that_ran_at_once_stay_suspects_until_a_rerun(cli, with_host_lines):
    first = cli("run", "--json", "--", with_host_lines, "concurrent")
    assert first.json["culprit"] is None
    assert suspects(first) == ["naps(long)", "trips(long, int*, long)"]
    culprit = cli("run", "--json", "--locate", "--", with_host_lines, "concurrent").json["culprit"]
    assert (text_at(culprit["call_site"]), culprit["source"]) == ("the concurrent launch", None)


def test_a_graphs_nodes_stay_suspects_until_a_rerun(cli, with_host_lines):
    first = cli("run", "--json", "--", with_host_lines, "graph")
    assert (first.json["culprit"], len(suspects(first))) == (None, 4)
    culprit = cli("run", "--json", "--locate", "--", with_host_lines, "graph").json["culprit"]
    assert (culprit["grid"], text_at(culprit["call_site"])) == ([3, 1, 1], "the captured launch")


def test_a_node_that_was_given_another_kernel(cli, plain):
    result = cli("run", "--json", "--", plain, "swapped")
    assert (result.json["culprit"], suspects(result)) == (None, ["naps(long)", "wild(int*, long)"])


def test_a_kernel_that_waits_behind_the_host_is_not_the_hang(cli, plain):
    result = cli("run", "--json", "--timeout", "5", "--", plain, "host-hang")
    assert (result.json["processes"][0]["launches"], suspects(result)) == (FIRST + 19, [])


def test_a_healthy_graph_is_left_as_it_is(cli, plain):
    result = cli("run", "--", plain, "healthy-graph")
    assert (result.code, result.out) == (0, "4 nodes, code 0\n" * 2)


def test_a_refused_launch_has_its_line(cli, with_lines):
    culprit = cli("run", "--json", "--", with_lines, "refused").json["culprit"]
    assert (culprit["launch"], text_at(culprit["call_site"])) == (FIRST, "the refused launch")


def test_a_fault_after_a_refused_launch_gives_both_errors(cli, plain):
    said = " ".join(cli("run", "--", plain, "refused-wild").err.split())
    assert "cudaErrorInvalidValue (1), then cudaErrorIllegalAddress (700)." in said
    assert "wild faulted" in said and "A launch of fill was refused" in said


@pytest.mark.parametrize(
    ("way", "options", "launch", "fault"),
    [
        ("varying", [], "the wild launch", "the wild store"),
        ("graph", [], "the captured launch", "the wild store"),
        ("deep", ["--stack", "16k"], None, "the store after the recursion"),
        ("assert", [], None, "the assert"),
    ],
)
@pytest.mark.alone
def test_locate_gives_both_lines(cli, with_lines, way, options, launch, fault):
    needs_sanitizer()
    culprit = cli("run", "--json", "--locate", *options, "--", with_lines, way).json["culprit"]
    assert text_at(culprit["source"]) == fault
    assert launch in (None, text_at(culprit["call_site"]))


def test_locate_names_the_flags_that_are_missing(cli, plain):
    said = cli("run", "--locate", "--", plain, "wild").err
    assert "host code with -g" in said and "with -lineinfo" in said


def test_a_timeout_names_the_kernel_that_hangs(cli, with_lines):
    result = cli("run", "--json", "--timeout", "5", "--", with_lines, "hang")
    culprit = result.json["culprit"]
    assert (result.code, culprit["name"], culprit["launch"]) == (1, "spins(int volatile*)", FIRST)
    assert culprit["seconds"] > 0.5
    assert text_at(culprit["call_site"]) == "the endless launch"


def test_ctrl_c_says_which_kernel_is_running(plain):
    command = [sys.executable, "-m", "cudascope", "run", "--", plain, "hang"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(12)
        process.send_signal(signal.SIGINT)
        assert "spins had been running for" in process.communicate()[1]
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    ("way", "options", "line"),
    [("embedding", [], "the bad lookup"), ("torch_graph", ["--locate"], "the captured lookup")],
)
def test_a_pytorch_index_out_of_range(cli, way, options, line):
    result = cli("run", "--json", *options, "--", *script(way, "torch"))
    culprit = result.json["culprit"]
    assert "gather" in culprit["name"] or "indexSelect" in culprit["name"]
    assert (text_at(culprit["call_site"]), causes(result)) == (line, [("assertion", "proved")])


@pytest.mark.alone
def test_a_triton_store(cli):
    needs_sanitizer()
    result = cli("run", "--json", "--locate", "--", *script("triton_store", "torch", "triton"))
    culprit = result.json["culprit"]
    assert (culprit["name"], causes(result)) == ("scatter", [("bad-address", "proved")])
    assert text_at(culprit["call_site"]) == "the Triton launch"
    assert text_at(culprit["source"]) == "the Triton store"


@pytest.mark.alone
def test_a_pytorch_extension_has_its_cpp_and_its_python_line(cli, tmp_path, monkeypatch):
    needs_sanitizer()
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    said = " ".join(cli("run", "--locate", "--", *script("extension", "torch")).err.split())
    for line in ("the extension's store", "the extension's launch", "the extension's call"):
        assert line in said


def test_a_cupy_store(cli):
    culprit = cli("run", "--json", "--", *script("cupy_store", "cupy")).json["culprit"]
    assert (culprit["name"], text_at(culprit["call_site"])) == ("poke", "the CuPy launch")


def test_a_jax_store(cli):
    culprit = cli("run", "--json", "--", *script("jax_store", "jax")).json["culprit"]
    assert (culprit["name"], text_at(culprit["call_site"])) == ("poke", "the JAX launch")


@pytest.mark.alone
def test_a_numba_store(cli):
    needs_sanitizer()
    result = cli("run", "--json", "--locate", "--kernels", "--", *script("numba_store", "numba"))
    culprit, (row,) = result.json["culprit"], result.json["kernels"]
    assert ("poke" in culprit["name"], row["launches"], row["spill_stores"]) == (True, 2, 0)
    assert text_at(culprit["call_site"]) == "the Numba launch"
    assert text_at(culprit["source"]) == "the Numba store"


def test_the_rank_that_is_behind_comes_first(cli):
    _, *ranks = script("ranks", "torch")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    result = cli("run", "--json", "--timeout", "25", "--", *torchrun, *ranks)
    on_gpu = [each for each in result.json["processes"] if each["launches"]]
    assert [each["rank"] for each in on_gpu] == ["1", "0"]
    assert all("spin_kernel" in each["culprit"]["name"] for each in on_gpu)
    assert {text_at(each["culprit"]["call_site"]) for each in on_gpu} == {"the endless sleep"}


def test_with_the_passive_switch_each_launch_since_the_last_wait_is_a_suspect(
    cli, plain, monkeypatch
):
    monkeypatch.setenv("CUDASCOPE_PASSIVE", "1")
    assert "wild(int*, long)" in suspects(cli("run", "--json", "--", plain, "wild"))
