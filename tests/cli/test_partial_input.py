"""Where kernels may have no row, no gate passes and no baseline is saved."""

import os
import shutil
from pathlib import Path

import pytest

from tests.builds import projects
from tests.builds.following import needs
from tests.cli.ptxas_logs import LOGS, entry
from tests.readers.made_binaries import LTO, PTX, compiled, fatbin, holding, host_elf
from tests.readers.made_binaries import entry as image

LAUNCH = ("--fail-on", "launch", "--block", 32)
HEAVY = """
#include "mix.cuh"
__global__ void heavy(float* data, int n) { *data = mix<60>(data, n); }
"""
LIGHT = "__global__ void light() {}"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name, text in {"mix.cuh": projects.MIX, "heavy.cu": HEAVY, "light.cu": LIGHT}.items():
        Path(name).write_text(text)


def names(done):
    return sorted(each["name"].partition("(")[0] for each in done.json["kernels"])


HIDING = {
    "cut short": lambda: holding(compiled().cubin)[:300],
    "only PTX": lambda: fatbin(image(b".entry hidden", PTX)),
    "one file only as PTX": lambda: host_elf(
        fatbin(image(compiled().cubin)) + fatbin(image(b".entry hidden", PTX))
    ),
    "one file not yet linked": lambda: host_elf(
        fatbin(image(compiled().cubin)) + fatbin(image(b"bitcode.", LTO))
    ),
    "not yet linked": lambda: fatbin(image(b"bitcode.", LTO)),
}


@pytest.mark.parametrize("kind", HIDING)
def test_a_binary_whose_kernels_have_no_figures(cli, kind):
    Path("good.o").write_bytes(holding(compiled().cubin))
    assert cli("report", ".", *LAUNCH).code == 0
    Path("other.o").write_bytes(HIDING[kind]())
    gated, saved = cli("report", ".", *LAUNCH), cli("report", ".", "--save-baseline", "b.json")
    assert (gated.code, saved.code, Path("b.json").exists()) == (2, 2, False)
    assert "kernels may be missing" in gated.err
    assert "other.o" in gated.err


def test_a_log_with_no_figures_beside_one_that_has_them(cli):
    Path("quiet.log").write_text("nvcc -c quiet.cu\n")
    assert cli("report", LOGS / "inc.log", "--fail-on", "spills").code == 0
    assert cli("report", LOGS / "inc.log", "quiet.log", "--fail-on", "spills").code == 2


@pytest.fixture
def baseline():
    return Path(shutil.copyfile(LOGS / "base.json", "b.json"))


@pytest.mark.parametrize("log", ["cut.log", "inc.log"])
@pytest.mark.parametrize(
    "options",
    [
        "--baseline b.json --fail-on spills",
        "--baseline b.json --save-baseline b.json --fail-on registers",
        "--save-baseline b.json",
    ],
)
def test_kernels_that_a_log_lacks_are_named_and_kept(cli, baseline, log, options):
    done = cli("report", LOGS / log, *options.split())
    assert done.code == 2
    for words in ("lacks 2 kernels", "sp (sm_86)", "<float, 1024>", "--partial", "remove its line"):
        assert words in done.err
    assert baseline.read_text() == (LOGS / "base.json").read_text()


@pytest.mark.parametrize("saved", ["b.json", "new.json"])
def test_partial_judges_those_present_and_keeps_the_others(cli, baseline, saved):
    options = ["--partial", "--fail-on", "registers", "--baseline", baseline, "--json"]
    log, whole = (LOGS / "inc.log").read_text(), baseline.read_text()
    Path("more.log").write_text(log.replace("Used 14", "Used 15"))
    assert cli("report", "more.log", *options).code == 1
    Path("fewer.log").write_text(log.replace("Used 14", "Used 13"))
    done = cli("report", "fewer.log", *options, "--save-baseline", saved)
    assert (done.code, done.json["changes"]["gone"]) == (0, [])
    assert Path(saved).read_text() == whole.replace('"registers": 14', '"registers": 13')


@pytest.mark.parametrize(("arch", "code"), [("sm_86", 0), ("sm_90", 2)])
def test_a_partial_log_may_have_only_new_kernels(cli, baseline, arch, code):
    Path("log").write_text(entry("added", arch=arch))
    options = ["--partial", "--fail-on", "registers", "--baseline", baseline]
    assert cli("report", "log", *options).code == code


def test_a_log_cut_before_the_named_gpus_code(cli):
    Path("whole.log").write_text(entry(arch="sm_80") + entry(arch="sm_86"))
    Path("cut.log").write_text(entry(arch="sm_80"))
    cli("report", "whole.log", "--save-baseline", "b.json")
    done = cli("report", "cut.log", "--baseline", "b.json", "--gpu", "sm_86", "--fail-on", "spills")
    assert (done.code, "blur (sm_86)" in done.err) == (2, True)


def test_a_source_shows_that_a_kernel_was_deleted(cli):
    assert cli("report", "heavy.cu", "light.cu", "--save-baseline", "b.json").code == 0
    options = ["--baseline", "b.json", "--save-baseline", "b.json", "--fail-on", "registers"]
    assert cli("report", "light.cu", *options, "--partial").code == 0
    assert "heavy" in Path("b.json").read_text()
    assert cli("report", "light.cu", *options).code == 0
    assert "heavy" not in Path("b.json").read_text()


def write_makefile(folder, quiet=""):
    Path(folder).mkdir(exist_ok=True)
    recipe = f"{quiet}nvcc -arch=sm_90 -maxrregcount=32 -c $< -o $@"
    rules = f"all: {folder}/heavy.o {folder}/light.o\n{folder}/%.o: %.cu\n\t{recipe}\n"
    Path("Makefile").write_text(rules)


@pytest.mark.nvcc
@needs("make")
@pytest.mark.parametrize("folder", ["../objects", ".build"])
def test_objects_are_found_where_the_build_says_it_writes_them(cli, folder):
    write_makefile(folder)
    assert cli("report", "--", "make").code == 0
    assert names(cli("report", "--json", "--", "make")) == ["heavy", "light"]
    os.utime("light.cu")
    done = cli("report", "--fail-on", "spills", "--json", "--", "make")
    assert (done.code, names(done)) == (1, ["heavy", "light"])


@pytest.mark.nvcc
@needs("make")
def test_objects_that_a_silent_recipe_writes_elsewhere_keep_their_kernels(cli):
    write_makefile("../objects", quiet="@")
    assert cli("report", "--save-baseline", "b.json", "--", "make").code == 0
    os.utime("light.cu")
    done = cli("report", "--baseline", "b.json", "--fail-on", "spills", "--json", "--", "make")
    assert (done.code, names(done)) == (0, ["heavy", "light"])


@pytest.mark.nvcc
@pytest.mark.parametrize(("generator", "tool"), [("Ninja", "ninja"), ("Unix Makefiles", "make")])
def test_a_source_taken_out_of_a_cmake_target_loses_its_rows(cli, generator, tool):
    if not (shutil.which("cmake") and shutil.which(tool)):
        pytest.skip(f"needs cmake and {tool}")
    head = "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_CUDA_ARCHITECTURES 90)\n"
    head += "set(CMAKE_CUDA_COMPILER_WORKS ON)\nproject(p CUDA)\n"
    build = ("report", "--json", "--", "cmake", "--build", "build")
    Path("CMakeLists.txt").write_text(head + "add_library(p heavy.cu light.cu)\n")
    projects.run(["cmake", "-G", generator, "-B", "build"], ".")
    saving = ("report", "--save-baseline", "b.json", *build[1:])
    assert names(cli(*saving)) == ["heavy", "light"]
    Path("CMakeLists.txt").write_text(head + "add_library(p heavy.cu)\n")
    done = cli(*saving)  # the leftover object is no sign of a skipped step
    assert (names(done), done.code) == (["heavy"], 0)
    Path("CMakeLists.txt").write_text(head + "add_library(q SHARED light.cu)\ninstall(TARGETS q)\n")
    projects.run(["cmake", "-B", "build", "-DCMAKE_INSTALL_PREFIX=build/installed"], ".")
    assert names(cli(*build)) == ["heavy", "light"]  # a skipped step looks like a removed one
    shutil.rmtree("build/CMakeFiles/p.dir")
    Path("build/libp.a").unlink()
    assert names(cli(*build)) == ["light"]
    assert cli("report", "--fail-on", "spills", *build[1:], "--target", "install").code == 0


@pytest.mark.nvcc
@needs("make")
def test_a_sub_make_writes_from_its_own_folder(cli):
    Path("src").mkdir()
    for name in ("mix.cuh", "heavy.cu", "light.cu"):
        Path(name).rename(f"src/{name}")
    write_makefile("../objects")
    Path("src/Makefile").write_text(Path("Makefile").read_text().replace("../", "../../"))
    Path("Makefile").write_text("all:\n\t$(MAKE) -C src\n")
    cli("report", "--", "make")
    os.utime("src/light.cu")
    assert names(cli("report", "--json", "--", "make")) == ["heavy", "light"]


@pytest.mark.nvcc
def test_neither_another_commands_objects_nor_a_stray_binary_count(cli):
    Path("../debug").mkdir()
    Path("vendor.o").write_bytes(HIDING["only PTX"]())
    os.utime("vendor.o", (1, 1))
    cli("report", "--", "sh", "-xc", "nvcc -G -c heavy.cu -o ../debug/heavy.o")
    done = cli("report", "--fail-on", "spills", "--json", "--", "nvcc", "-c", "light.cu")
    assert (done.code, names(done)) == (0, ["light"])
