"""A healthy program has the same results and overlap when it is watched as when it runs bare."""

import importlib.util
import subprocess
import sys

import pytest

from tests.gpu.test_programs import PROGRAMS

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]

# Work that no longer overlaps takes twice as long or more. The benchmark has the exact figures.
SAME_OVERLAP = 1.5
# These take 3.4 us each, so a slow host's cost per launch shows. With no overlap, they take 25 us.
SAME_DEPENDENT_OVERLAP = 3


def built(name, folder):
    subprocess.run(
        ["nvcc", "-arch=native", "-rdc=true", PROGRAMS / f"{name}.cu", "-o", folder / name],
        check=True,
    )
    return folder / name


@pytest.fixture(scope="module")
def overlaps(tmp_path_factory):
    return built("overlaps", tmp_path_factory.mktemp("overlaps"))


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    return built("unchanged", tmp_path_factory.mktemp("unchanged"))


def bare(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def figures(output):
    return {what: int(n) for n, _, what in (line.partition(" ") for line in output.splitlines())}


@pytest.mark.parametrize("connections", ["8", "1"])
@pytest.mark.alone
def test_work_overlaps_and_queues_as_it_does_bare(cli, overlaps, monkeypatch, connections):
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", connections)
    result = cli("run", "--", overlaps)
    watched, expected = figures(result.out), figures(bare(overlaps))
    assert (result.code, watched.keys(), watched["kernels met"]) == (0, expected.keys(), 10)
    for what, figure in expected.items():
        if what.startswith("us "):
            allowed = SAME_DEPENDENT_OVERLAP if "dependent" in what else SAME_OVERLAP
            assert watched[what] < figure * allowed, (watched, expected)
        else:
            assert watched[what] >= figure, (watched, expected)


@pytest.mark.parametrize("way", ["printf-order", "environment", "green", "reset-another"])
def test_the_output_is_the_same(cli, unchanged, way):
    result = cli("run", "--", unchanged, way)
    assert (result.code, result.out) == (0, bare(unchanged, way)), result.err


def test_the_programs_own_queue_scale_is_put_back(cli, unchanged, monkeypatch):
    monkeypatch.setenv("CUDA_SCALE_LAUNCH_QUEUES", "0.5x")
    assert cli("run", "--", unchanged, "environment").out == "0.5x\n"


def test_counters_outlive_the_reset_of_another_context(cli, unchanged):
    (process,) = cli("run", "--json", "--", unchanged, "reset-another").json["processes"]
    assert process["probes"]["allocations"] == 1 + 2 + 4


def test_a_green_contexts_launches_are_counted(cli, unchanged):
    (process,) = cli("run", "--json", "--", unchanged, "green").json["processes"]
    assert (process["launches"], process["notes"]) == (3, [])


def test_the_passive_switch_turns_off_probes(cli, unchanged, monkeypatch):
    monkeypatch.setenv("CUDASCOPE_PASSIVE", "1")
    result = cli("run", "--json", "--", unchanged, "reset-another")
    assert (result.code, result.json["processes"][0]["probes"]) == (0, None)
    assert "heap" in result.json["unchecked"]


def test_workers_of_one_slurm_task_are_told_apart(cli, unchanged, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "3")
    said = cli("run", "--", "sh", "-c", f"{unchanged} green & {unchanged} green; wait").err
    labels = {
        line.partition(":")[0] for line in said.splitlines() if "of rank 3: 3 launches" in line
    }
    assert len(labels) == 2, said


def test_the_programs_own_profiler_gets_its_events(cli):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    command = sys.executable, PROGRAMS / "own_profiler.py"
    expected = bare(*command)
    assert expected.count("timed: True") == 2 and not expected.startswith("0 ")
    for options in ([], ["--kernels"]):
        result = cli("run", *options, "--", *command)
        assert result.code == 0 and result.out.startswith(expected), result.err
