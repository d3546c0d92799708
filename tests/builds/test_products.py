"""Which binaries are a build's own, and when their rows are known to be up to date."""

import shutil
from pathlib import Path

import pytest

from tests.builds.following import build, edit, follow, needs, shared
from tests.builds.projects import run

pytestmark = [pytest.mark.nvcc, needs("make")]

KERNEL = """#include "n.h"
__global__ void k(float* p) { __shared__ float s[N]; s[threadIdx.x] = *p; *p = s[(int)p[1]]; }
"""
CHECK = "echo '__global__ void check() {}' >"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.cu").write_text(KERNEL)
    Path("n.h").write_text("#define N 100\n")


def script(text):
    return follow("sh", "-ec", text)


def notes(snapshot):
    return [f"{each.message}. {each.explanation}" for each in snapshot.diagnostics]


def test_a_gate_that_has_failed_fails_again_behind_a_stamp_file(cli):
    Path("b.cu").write_text("__global__ void b() {}")
    Path("k.cu").write_text(
        '#include "n.h"\n__global__ void k(volatile int* p) { int a[N];\n'
        "for (int i = 0; i < N; i++) a[i] = p[i]; for (int i = 0; i < N; i++) p[i] = a[i]; }"
    )
    Path("n.h").write_text("#define N 2\n")
    Path("Makefile").write_text(
        "all: b.cubin stamp\nb.cubin: b.cu; nvcc -cubin b.cu\n"
        "stamp: k.cu n.h; nvcc -cubin k.cu && touch $@\n"
    )
    save = ("report", "--save-baseline", "b.json", "--", "make")
    assert cli(*save).code == 0
    saved = Path("b.json").read_text()
    assert (cli(*save).code, Path("b.json").read_text()) == (0, saved)
    edit("n.h", "2", "48")
    gate = ("report", "--baseline", "b.json", "--fail-on", "registers", "--", "make")
    assert [cli(*gate).code, cli(*gate).code] == [1, 1]


@pytest.mark.parametrize("change", ["command", "cache"])
def test_a_step_that_was_never_seen_to_run_is_not_taken_for_deleted(cli, monkeypatch, change):
    Path("b.cu").write_text("__global__ void b() {}")
    Path("Makefile").write_text(
        "all: b.cubin stamp\nb.cubin: b.cu; nvcc -cubin b.cu\n"
        "stamp: k.cu; nvcc -cubin k.cu && touch $@\n"
    )
    assert cli("report", "--save-baseline", "b.json", "--", "make").code == 0
    saved, command = Path("b.json").read_text(), ["--", "make"]
    if change == "command":
        command.append("-j2")
    else:
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path(".cache").absolute()))
    gate = ("report", "--baseline", "b.json", "--fail-on", "spills", "--json", *command)
    for done in (cli(*gate), cli("report", "--save-baseline", "b.json", "--json", *command)):
        assert (done.code, "k.cubin still has k," in done.json["problem"]) == (2, True)
    assert Path("b.json").read_text() == saved
    Path("k.cubin").unlink()
    assert cli(*gate).code == 0


@pytest.mark.parametrize(
    "step",
    [
        "nvcc -cubin k.cu",
        "nvcc -c k.cu; ar rc k.a k.o; rm k.o",
        "cp k.cu made.cu; nvcc -cubin made.cu; rm made.cu",
        "nvcc -cubin k.cu; gzip k.cubin",
    ],
)
def test_a_step_that_is_skipped_whole_keeps_its_rows(step):
    """As with ExternalProject, which doesn't look at the sources either."""
    command = f"[ -e stamp ] || {{ {step}; touch stamp; }}"
    assert shared(build(script(command))) == shared(build(script(command))) == [(400, False)]
    edit("n.h", "100", "200")
    assert shared(build(script(command))) == [(400, True)]


def test_a_skipped_step_keeps_its_rows_when_the_build_clears_the_cache():
    command = '[ -e stamp ] || nvcc -cubin k.cu; touch stamp; rm -rf "$XDG_CACHE_HOME"'
    assert shared(build(script(command))) == shared(build(script(command))) == [(400, False)]


def test_a_deleted_output_has_no_rows():
    command = "[ -e stamp ] || nvcc -cubin k.cu; touch stamp"
    build(script(command))
    Path("k.cubin").unlink()
    assert shared(build(script(command))) == []


def test_a_compile_to_another_place_replaces_the_earlier_one():
    command = "d=$(mktemp -d -p .); nvcc -c k.cu -o $d/k.o; ar rc $d/k.a $d/k.o"
    build(script(command))
    edit("n.h", "100", "200")
    assert shared(build(script(command))) == [(800, False)]


def test_an_object_leaves_with_the_archive_that_held_it():
    def link(libraries):
        Path("Makefile").write_text(
            f"app.so: {libraries} Makefile\n"
            f"\tcc -shared -Wl,--whole-archive {libraries} -Wl,--no-whole-archive -o $@\n"
            "%.a: %.cu\n\tnvcc -c -Xcompiler -fPIC $< && ar rc $@ $*.o\n"
        )
        return sorted(kernel.symbol for kernel in build().kernels)

    Path("b.cu").write_text("__global__ void b() {}")
    assert link("b.a k.a") == ["_Z1bv", "_Z1kPf"]
    assert link("k.a") == link("k.a") == ["_Z1kPf"]


@pytest.mark.parametrize("step", ["strip -g k.o", "touch k.o", "cp k.o t; mv t k.o"])
def test_a_step_that_rewrites_an_object_does_not_make_it_new(step):
    Path("Makefile").write_text(f"all: k.o; {step}\nk.o: k.cu; nvcc -c k.cu\n")
    assert shared(build()) == [(400, False)]
    run(["make"], ".")
    assert shared(build()) == [(400, False)]
    run(["make"], ".")
    edit("n.h", "100", "200")
    assert shared(build()) == shared(build()) == [(400, True)]


def test_a_rewrite_out_of_sight_after_an_edit_leaves_it_unknown():
    """It may as well have been a compile after an edit that left the device code alone."""
    Path("Makefile").write_text("all: k.cubin; touch k.cubin\nk.cubin: k.cu; nvcc -cubin k.cu\n")
    build()
    edit("n.h", "100", "200")
    run(["make"], ".")
    snapshot = build()
    assert shared(snapshot) == [(400, None)]
    assert "no compile was recorded for kernels in k.cubin" in notes(snapshot)[0]


def test_a_kernel_whose_callee_was_not_recorded_is_not_called_up_to_date():
    Path("f.cu").write_text("__device__ float f(float x) { return x * 3; }")
    Path("k.cu").write_text(
        "__device__ float f(float);\n__global__ void caller(float* p) { *p = f(*p); }\n"
        "__global__ void alone() {}"
    )
    Path("Makefile").write_text("all: f.cubin k.cubin\n%.cubin: %.cu; nvcc -cubin -rdc=true $<\n")
    run(["make", "f.cubin"], ".")
    stale = {kernel.symbol: kernel.stale for kernel in build().kernels}
    assert stale == {"_Z6callerPf": None, "_Z5alonev": False}


@pytest.mark.parametrize("tool", ["make", pytest.param("scons", marks=needs("scons"))])
def test_a_build_that_clears_the_environment_is_not_told_to_rebuild(tool):
    command = f"{shutil.which('nvcc')} -cubin k.cu"
    Path("Makefile").write_text(f'k.cubin: k.cu n.h; env -i PATH="$$PATH" {command}\n')
    Path("SConstruct").write_text(f"Command('k.cubin', ['k.cu', 'n.h'], '{command}')\n")
    build(script(command))
    edit("n.h", "100", "200")
    for _ in ("compiles", "has nothing to do"):
        snapshot = build(follow(tool))
        assert shared(snapshot) == [(800, None)]
        [note] = notes(snapshot)
        assert "LD_PRELOAD" in note and "clean build" not in note


@pytest.mark.parametrize(
    "check",
    [
        f"{CHECK} conftest.cu; nvcc -cubin conftest.cu; rm conftest.*",
        f"{CHECK} t.cu; nvcc -c t.cu; test -s t.o; rm t.o",
        f"mkdir -p meson-private; cd meson-private; {CHECK} s.cu; nvcc -cubin s.cu",
    ],
)
def test_a_check_of_the_compiler_is_not_a_row(check):
    command = f"({check}); nvcc -cubin k.cu"
    snapshot = build(script(command))
    assert (shared(snapshot), notes(snapshot)) == ([(400, False)], [])


@needs("cmake", "ninja")
def test_cmakes_checks_are_not_rows():
    Path("check.cu").write_text("__global__ void check() {}\nint main() {}")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_CUDA_ARCHITECTURES 90)\nproject(p CUDA)\n"
        "try_compile(works ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/check.cu)\nadd_library(p k.cu)\n"
    )
    snapshot = build(script("cmake -G Ninja -B build; ninja -C build"))
    assert (shared(snapshot), notes(snapshot)) == ([(400, False)], [])


@needs("cmake", "ninja")
def test_an_external_project_keeps_its_rows_and_shows_an_edit_that_it_skips():
    head = "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_CUDA_ARCHITECTURES 90)\n"
    Path("inner").mkdir()
    Path("inner/CMakeLists.txt").write_text(f"{head}project(i CUDA)\nadd_library(k ../k.cu)\n")
    Path("b.cu").write_text("__global__ void b() {}")
    Path("CMakeLists.txt").write_text(
        f"{head}project(p CUDA)\nadd_library(b b.cu)\ninclude(ExternalProject)\n"
        'ExternalProject_Add(i SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner INSTALL_COMMAND "")\n'
    )
    run(["cmake", "-G", "Ninja", "-B", "build"], ".")

    def rows():
        return sorted(shared(build(follow("ninja", "-C", "build"))))

    assert rows() == rows() == [(0, False), (400, False)]
    edit("n.h", "100", "200")
    assert rows() == [(0, False), (400, True)]
