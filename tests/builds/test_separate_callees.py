"""Under -rdc and -G, a device function's spills reach the kernels that call it."""

import os

import pytest

from cudascope.readers.log import LogParser
from tests.builds import projects
from tests.builds.following import needs
from tests.builds.projects import CALLERS, FUNCTIONS, HEAVY

pytestmark = [pytest.mark.nvcc, needs("make")]

KERNELS = CALLERS
KERNELS += """\
__global__ void clean(float* data) { *data = light(data[1]); }
__global__ void recursive(int* data) { *data = walk(*data); }
int main() {}
"""
PARENT = "__global__ void parent(float* data) { clean<<<1, 1>>>(data); }\n"
NVCC = "nvcc -arch=sm_90 -maxrregcount=32"
OBJECTS = f"%.o: %.cu\n\t{NVCC} -dc $<\n"
MAKEFILES = {
    "linked": f"app: functions.o kernels.o\n\t{NVCC} $^ -o $@\n{OBJECTS}",
    "unlinked": f"all: functions.o kernels.o\n{OBJECTS}",
    "one command": f"app: functions.cu kernels.cu\n\t{NVCC} -rdc=true $^ -o $@\n",
    "debug": f"app: functions.cu kernels.cu\n\tcat $^ > all.cpp\n\t{NVCC} -G -x cu all.cpp -o $@\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    files = {"mix.cuh": projects.MIX, "functions.cu": FUNCTIONS, "kernels.cu": KERNELS}
    for name, text in (files | {"Makefile": MAKEFILES["linked"]}).items():
        (folder / name).write_text(text)
    return folder


def gate(cli):
    return cli("report", "--fail-on", "spills", "--json", "--", "make", "-j2")


def callees(done):
    return {
        kernel["name"].partition("(")[0]: {each["symbol"]: each for each in kernel["callees"]}
        for kernel in done.json["kernels"]
    }


@pytest.mark.parametrize("kind", MAKEFILES)
def test_only_the_kernels_that_reach_a_function_get_its_figures(cli, project, kind):
    (project / "Makefile").write_text(MAKEFILES[kind])
    log = projects.run(["make", "-B"], project, NVCC_APPEND_FLAGS="-Xptxas -v")
    os.utime(project / "kernels.cu")
    first, parser = gate(cli), LogParser.of(log, "sm_90")
    logged, found = parser.functions[HEAVY, "sm_90"], callees(first)
    assert logged.spill_stores
    assert {name for name in found if HEAVY in found[name]} == {"direct", "indirect"}
    assert found["direct"][HEAVY] == {
        "symbol": HEAVY,
        "stack_frame": logged.stack_frame,
        "spill_stores": logged.spill_stores,
        "spill_loads": logged.spill_loads,
        "recursive": False,
    }
    assert found["recursive"]["_Z4walki"]["recursive"]
    assert (first.code, first.json["gate"]["unjudged"]) == (1, [])

    nothing_to_do = gate(cli)
    assert (nothing_to_do.code, callees(nothing_to_do)) == (1, found)


def test_a_function_keeps_its_figures_when_only_its_caller_is_recompiled(cli, project):
    before = callees(gate(cli))
    os.utime(project / "kernels.cu")
    after = gate(cli)
    assert "functions.cu" not in after.err
    assert (after.code, callees(after)) == (1, before)


def test_a_function_that_was_never_seen_compiling_has_its_spills_too(cli, project):
    projects.run(["make", "functions.o"], project)
    done = gate(cli)
    assert callees(done)["direct"][HEAVY]["spill_stores"]
    assert done.code == 1


def test_a_kernel_is_stale_when_a_function_that_it_calls_is(cli, project):
    gate(cli)
    (project / "mix.cuh").write_text(f"{projects.MIX}// edited")
    stale = {row["name"].partition("(")[0]: row["stale"] for row in gate(cli).json["kernels"]}
    assert (stale["direct"], stale["create"]) == (True, False)


def test_the_device_runtime_is_not_the_users_to_answer_for(cli, project):
    (project / "kernels.cu").write_text(KERNELS + PARENT)
    done = gate(cli)
    assert all(each["spill_stores"] is not None for each in callees(done)["parent"].values())
    assert done.json["gate"]["unjudged"] == []


def test_a_bare_log_cannot_say_whose_spills_they_are(cli, project):
    (project / "build.log").write_text(projects.build_serially(project))
    done = cli("report", "build.log", "--fail-on", "spills")
    assert done.code == 2
    assert "heavy spills" in done.err


def test_before_the_link_a_function_behind_a_pointer_does_not_pass(cli, project):
    declared = "struct Base { __device__ virtual float get(const float* in); };\n"
    body = "__device__ float Base::get(const float* in) { return mix<60>(in, in[0]); }"
    (project / "functions.cu").write_text(f'#include "mix.cuh"\n{declared}{body}')
    caller = "__global__ void k(Base* base, float* data) { *data = base->get(data); }"
    (project / "kernels.cu").write_text(declared + caller)
    (project / "Makefile").write_text(MAKEFILES["unlinked"])
    assert [gate(cli).code, gate(cli).code] == [2, 2]


def test_each_archive_has_its_own_function_of_a_name(cli, project):
    helper = '#include "mix.cuh"\n__device__ float helper(const float* in, int n) {{ return {}; }}'
    kernel = "__device__ float helper(const float*, int);\n"
    kernel += "__global__ void {}(float* data, int n) {{ *data = helper(data, n); }}"
    for name, result in {"one": "mix<60>(in, n)", "two": "in[n]"}.items():
        (project / f"{name}_helper.cu").write_text(helper.format(result))
        (project / f"{name}.cu").write_text(kernel.format(name))
    rules = f"all: one.a two.a\n%.a: %.o %_helper.o\n\tar rc $@ $^\n.SECONDARY:\n{OBJECTS}"
    (project / "Makefile").write_text(rules)
    broken = gate(cli).json["gate"]["violations"]
    assert [each["name"].partition("(")[0] for each in broken] == ["one"]
