"""Under -rdc the link gives a kernel its callees' registers, so no verdict may come before it."""

import shutil
import subprocess

import pytest

from tests.cli.ptxas_logs import entry

pytestmark = pytest.mark.nvcc

CALLER = """
#include <cstdio>
__device__ float heavy(volatile float* p);
__global__ void caller(float* p) { *p = heavy(p); }
__global__ void unused(float* p) { *p = heavy(p) + 1; }
__global__ void __launch_bounds__(1024) bounded(float* p) { *p = heavy(p); }
__global__ void printer(float* p) { printf("%f", *p); }
int main() { caller<<<1, 1>>>(nullptr); }
"""
CALLEE = """
__device__ float heavy(volatile float* p) {
    float kept[100], sum = 0;
    for (int i = 0; i < 100; i++) kept[i] = p[i];
    for (int i = 99; i >= 0; i--) sum = sum * kept[i] + p[i];
    return sum;
}
""".replace("    for", "#pragma unroll\n    for")


@pytest.fixture(scope="module")
def project(compile_store, tmp_path_factory):
    def make():
        folder = tmp_path_factory.mktemp("unlinked")
        (folder / "main.cu").write_text(CALLER)
        (folder / "heavy.cu").write_text(CALLEE)
        for step in (["-dc", "main.cu", "heavy.cu"], ["main.o", "heavy.o", "-o", "app"]):
            subprocess.run(["nvcc", "-arch=sm_90", *step], cwd=folder, check=True)
        return folder

    return compile_store.once(__name__, make)


def verdicts(cli, target, block):
    rows = cli("report", target, "--gpu", "h100", "--block", block, "--json").json["kernels"]
    return {row["name"].partition("(")[0]: row["launchable"] for row in rows}


@pytest.mark.parametrize("name", ["main.cu", "main.o"])
def test_a_callee_in_another_file_leaves_the_launch_and_the_spills_open(cli, project, name):
    target = (project / name, "--gpu", "h100")
    expected = {"caller": None, "unused": None, "bounded": True, "printer": True}
    assert verdicts(cli, project / name, 1024) == expected
    assert verdicts(cli, project / name, 256)["caller"] is True  # any register count fits
    checked = cli("check", *target, "--kernel", "caller", "--block", 1024)
    assert (checked.code, "Check the linked program" in checked.out) == (2, True)
    baseline = project / f"{name}.json"
    cli("report", *target, "--save-baseline", baseline)
    for rule in ("launch", "spills", "registers", "occupancy"):
        against = ("--baseline", baseline) * (rule in ("registers", "occupancy"))
        gate = cli("report", *target, "--block", 1024, "--fail-on", rule, *against, "--json")
        assert (gate.code, "give the linked program" in gate.json["problem"]) == (2, True)


def test_the_largest_block_and_the_occupancy_wait_for_the_link(cli, project):
    rows = cli("report", project / "main.o", "--gpu", "h100", "--json").json["kernels"]
    figures = {
        row["name"].partition("(")[0]: (row["max_threads"], row["occupancy"]) for row in rows
    }
    assert figures["caller"] == (None, None)
    assert figures["bounded"] == (1024, None)
    assert figures["printer"] == (1024, 1)
    assert "Check the linked program" in cli("report", project / "main.o").out
    checked = cli("check", project / "main.o", "--gpu", "h100", "--kernel", "caller").out
    assert "largest block" not in checked and "occupancy" not in checked


@pytest.mark.parametrize("more", ["--dynamic-shared=16k", "--cooperative"])
def test_a_callee_may_bring_shared_memory_and_lower_occupancy(cli, project, more):
    launch = "--kernel", "caller", "--gpu", "h100", "--block", 128, more
    assert cli("check", project / "main.o", *launch, "--json").json["launchable"] is None


def test_one_files_ptx_does_not_stand_for_a_linked_program(cli, project):
    launch = "--kernel", "caller", "--gpu", "b200", "--block", 1024, "--json"
    checked = cli("check", project / "app", *launch).json
    assert (checked["launchable"], checked["registers"] > 64) == (None, True)


def test_another_tools_dc_is_no_sign_of_a_link(cli, tmp_path):
    (tmp_path / "log").write_text(f"gzip -dc deps.tgz\nnvcc -c k.cu\n{entry('k')}")
    assert verdicts(cli, tmp_path / "log", 1024) == {"k": True}


@pytest.mark.parametrize(
    ("command", "echoed", "launchable"),
    [
        ("-dc main.cu heavy.cu", False, None),
        ("-dc main.cu", True, None),
        ("-rdc=true main.cu heavy.cu -Xnvlink -v -o linked", True, False),
    ],
)
def test_a_log_with_no_link_leaves_the_launch_open(
    cli, project, tmp_path, command, echoed, launchable
):
    for name in ("main.cu", "heavy.cu"):
        shutil.copy(project / name, tmp_path)
    words = ["nvcc", "-arch=sm_90", "-Xptxas", "-v", *command.split()]
    printed = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stderr
    (tmp_path / "log").write_text(f"{' '.join(words)}\n" * echoed + printed)
    assert verdicts(cli, tmp_path / "log", 1024)["caller"] is launchable
    assert verdicts(cli, tmp_path / "log", 256)["caller"] is True


@pytest.mark.parametrize("name", ["app", "."])
def test_the_linked_program_settles_every_launch(cli, project, name):
    found = verdicts(cli, project / name, 1024)
    assert (found["caller"], None in found.values()) == (False, False)
