"""A program's launch is captured, and then replayed, edited, swept, tuned and sanitized."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.gpu.test_culprit import needs_sanitizer, script, text_at
from tests.gpu.test_programs import PROGRAMS, causes

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]
SOURCE = PROGRAMS / "captured.cu"


def built(folder, source, *flags):
    subprocess.run(["nvcc", "-arch=native", *flags, source, "-o", folder / "program"], check=True)
    return folder / "program"


@pytest.fixture(scope="module")
def program(compile_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("captured")
    return compile_store.once("captured.cu", lambda: built(folder, SOURCE, "-g", "-lineinfo"))


@pytest.fixture
def capture(cli, tmp_path):
    def take(kernel, *command):
        path = tmp_path / f"{kernel}.capture"
        done = cli("run", "--capture", kernel, "--to", path, *command)
        assert path.exists(), done.err
        take.run = done
        return path

    return take


def said(done):
    print(done.out, done.err)
    return " ".join((done.out + done.err).split())


def replayed(cli, *words):
    document = cli("launch", "--json", *words).json
    print(document)
    return document


@pytest.mark.parametrize("way", ["plain", "pool", "pinned"])
def test_a_replay_gives_the_programs_own_bytes(cli, capture, program, way):
    path = capture("twice", "--", program, way)
    assert capture.run.out == subprocess.check_output([program, way], text=True)
    document = replayed(cli, path)
    assert (document["ok"], document["replay"]["faithful"], document["check"]) == (
        True,
        True,
        "same",
    )
    assert document["kernel"] == "_Z5twicePKfPfi" and document["timing"]["launches"] >= 3


def test_nested_pointers_and_variables_are_those_of_the_nth_launch(cli, capture, program):
    path = capture("weigh@2", "--", program, "nested")
    assert capture.run.out == subprocess.check_output([program, "nested"], text=True)
    text = said(cli("launch", path))
    assert "by=2.0" in text and "f32 1 to 9991" in text and "Same output" in text
    assert "Passed, with its output unchecked" in said(cli("launch", path, "--arg", "by=5"))
    # The edited source gives `bias` its value, and the capture gives `weights` theirs.
    assert replayed(cli, path, "--code", SOURCE)["check"] == "same"
    edited = replayed(cli, path, "--code", SOURCE, "--nvcc-flags=-DOFFSET=1")["difference"]
    assert (edited["buffer"], edited["count"]) == ("p.out", 1 << 20)


def test_edited_code_is_told_where_its_output_differs(cli, capture, program, tmp_path):
    path = capture("twice", "--", program, "plain")
    done = cli("launch", path, "--code", SOURCE, "--nvcc-flags=-DOFFSET=500")
    assert done.code == 1
    assert re.search(
        r"1 element of out differs.*out\[7\] is 514.0, not 14.0.*captured launch", said(done)
    )
    other = tmp_path / "other.cu"
    other.write_text("__global__ void twice(const float* in, float* out, long n) {}")
    assert "parameters of twice have changed" in said(cli("launch", path, "--code", other))


def test_a_kernel_that_varies_by_itself_is_still_replayed(cli, capture, program):
    document = replayed(cli, capture("total", "--", program, "total"))
    assert document["replay"]["faithful"] and document["check"] in ("same", "rounding", "unknown")


def test_objects_on_the_device_heap_give_no_finding_or_time(cli, capture, program):
    path = capture("use", "--", program, "heap")
    document = replayed(cli, path)
    assert not document["replay"]["faithful"] and "device heap" in document["replay"]["reason"]
    assert (document["ok"], document["findings"], document["kernel_ms"]) == (False, [], None)
    assert "can't be replayed" in said(cli("tune", path))


def test_a_texture_is_refused_by_name_and_its_neighbour_is_not(cli, capture, program, tmp_path):
    done = cli("run", "--capture", "sample", "--to", tmp_path / "t", "--", program, "texture")
    assert done.code == 1 and "uses a texture" in said(done) and not any(tmp_path.iterdir())
    assert replayed(cli, capture("twice", "--", program, "texture"))["check"] == "same"


def test_a_sweep_on_real_arguments_says_that_other_blocks_are_wrong(cli, capture, program):
    document = replayed(cli, capture("blur", "--", program, "blur"), "--sweep")
    others = {each["check"] for each in document["sweep"] if each["block"][0] < 130}
    assert others == {"wrong"} and document["assumed_numbers"] == []


def test_tune_finds_the_stack_from_a_capture_of_the_fault(cli, capture, program):
    path = capture("deep", "--", program, "deep")
    assert causes(cli("launch", "--json", path))[0] == ("stack-overflow", "proved")
    stack = cli("tune", "--json", path).json["limits"]["stack"]
    assert cli("run", "--stack", stack, "--", program, "deep").code == 0


@pytest.mark.parametrize(
    ("name", "flags", "kernel", "limit"),
    [("child_per_thread", ["-rdc=true"], "parent", "pending"), ("nulls", [], "grab", "heap")],
)
def test_tune_counts_lost_work_with_the_programs_probes(
    cli, capture, tmp_path, name, flags, kernel, limit
):
    (tmp_path / "nulls.cu").write_text(
        "__global__ void grab(int* n) { atomicAdd(n, malloc(4096) != 0); }\n"
        "int main() { int* n; cudaMalloc(&n, 4); grab<<<16, 256>>>(n); cudaDeviceSynchronize(); }"
    )
    shutil.copy(PROGRAMS / "child_per_thread.cu", tmp_path)
    made = built(tmp_path, tmp_path / f"{name}.cu", *flags, "-arch=sm_90")
    tuned = cli("tune", "--json", capture(kernel, "--", made)).json
    assert tuned["status"] == "tuned", tuned
    assert cli("run", f"--{limit}", tuned["limits"][limit], "--", made).code == 0


def test_a_launch_that_never_ends_is_saved_without_a_result(cli, capture, program):
    path = capture("spin", "--timeout", "3", "--", program, "spin")
    assert "it did not end" in said(cli("report", path))


@pytest.mark.alone
def test_locate_replays_the_culprit_and_places_its_access(cli, program):
    needs_sanitizer()
    culprit = cli("run", "--json", "--locate", "--", program, "far").json["culprit"]
    assert text_at(culprit["source"]) == "the far read"
    assert re.fullmatch(r"[\d.,]+ [MG]iB past the end of \w+ \(4 MiB\)", culprit["access"]["where"])


@pytest.mark.alone
def test_the_sanitizer_sees_a_small_overrun_and_a_race_in_a_replay(cli, capture, program):
    needs_sanitizer()
    text = said(cli("launch", capture("far@2", "--", program, "near"), "--sanitize"))
    assert re.search(r"read 4 bytes at \S+, .*past the end of x \(16 B", text)
    racy = capture("racy", "--", program, "racy")
    assert "Races were not checked" in said(cli("launch", racy, "--sanitize"))
    done = cli("launch", racy, "--sanitize", "--tool", "racecheck")
    assert done.code == 1 and "the racing store" in said(done)


@pytest.mark.alone
def test_a_profile_of_a_replay_has_throughputs_and_the_hottest_line(cli, capture, program):
    if not shutil.which("ncu"):
        pytest.skip("needs Nsight Compute")
    profile = replayed(cli, capture("twice", "--", program, "plain"), "--profile")["profile"]
    # Whether memory or compute is busier depends on the card's bandwidth.
    assert 0 < profile["dram"] <= profile["memory"] < 1 and 0 < profile["compute"] < 1
    assert 0 < profile["occupancy"] <= 1
    assert profile["stall"]["reason"] == "long_scoreboard" and Path(profile["report"]).exists()
    assert text_at(profile["hottest"][0]["source"]) == "the doubling"


@pytest.mark.parametrize(
    ("kernel", "segments"),
    [("shifted", False), ("softmax", True), ("nvjet", False), ("flash", False)],
)
def test_a_frameworks_kernels_replay_byte_for_byte(cli, capture, monkeypatch, kernel, segments):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", f"expandable_segments:{segments}")
    path = capture(kernel, "--", *script("to_capture", "torch", "triton"))
    assert "Same output" in said(cli("launch", path))


def test_a_small_capture_is_recorded_for_the_tests_without_a_gpu(capture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PROGRAMS / "small_capture.cu", ".")
    built(Path(), "small_capture.cu", "-g", f"-Xcompiler=-fdebug-prefix-map={tmp_path}=.")
    path = capture("scale", "--", "./program")
    assert path.stat().st_size < 16384
    if folder := os.environ.get("RECORD_INTO"):
        shutil.copy(path, folder)
