"""Builds that are hard to follow. Shared memory is 4 bytes times an array's length."""

import os
import shutil
import threading
from pathlib import Path

import pytest

from tests.builds.following import build, build_while, edit, follow, needs, rests, shared, wakes
from tests.builds.projects import run

pytestmark = [pytest.mark.nvcc, needs("make")]


@pytest.fixture
def case(tmp_path, monkeypatch):
    def enter(name):
        shutil.copytree(
            Path(__file__).with_name("cases") / Path(name).parts[0], tmp_path / Path(name).parts[0]
        )
        monkeypatch.chdir(tmp_path / name)

    return enter


@pytest.fixture
def held_compile(tmp_path, monkeypatch):
    """Each compile pauses after it has read its source, for as long as the returned file exists."""
    hold, paused, compiler = tmp_path / ".hold", tmp_path / ".paused", tmp_path / ".bin/g++"
    compiler.parent.mkdir()
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *cudafe1.cpp*)\n'
        f"  while [ -e {hold} ]; do : > {paused}; sleep 0.02; done\nesac\n"
        f'exec {shutil.which("g++")} "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("NVCC_CCBIN", str(compiler))
    return hold, paused


def times():
    return {path: path.stat().st_mtime_ns for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("name", "header"), [("macro-include", "tile.cfg"), ("computed-include/app", "../inc/n.h")]
)
def test_a_save_of_any_file_that_the_compiler_read(case, name, header):
    case(name)
    feed = follow()
    assert shared(build(feed)) == [(400, False)]
    assert wakes(feed, meanwhile=lambda: edit(header, "100", "200"))
    assert shared(build(feed)) == [(800, False)]
    assert rests(feed)


def test_a_save_after_the_compile_but_during_the_build(case):
    case("touch-rule")
    feed = follow()
    build_while(feed, Path("k.o").exists, lambda: edit("k.cu", "100", "200"))
    assert wakes(feed)
    assert shared(build(feed)) == [(800, False)]
    assert rests(feed)


def test_a_save_while_the_file_compiles(case, held_compile):
    case("silent-recipe")
    hold, paused = held_compile
    feed = follow()
    build(feed)
    edit("main.cu", "100", "200")
    hold.touch()
    saved_at = []

    def save():
        edit("main.cu", "200", "300")
        saved_at.append(times()[Path("main.cu")])
        hold.unlink()

    assert shared(build_while(feed, paused.exists, save)) == [(1200, False)]
    assert [times()[Path("main.cu")]] == saved_at


def test_report_compiles_once_and_says_that_a_save_was_missed(case, held_compile, cli):
    case("silent-recipe")
    hold, paused = held_compile
    hold.touch()
    save = f"until [ -e {paused} ]; do sleep 0.01; done; sed -i s/100/200/ main.cu; rm {hold}"
    done = cli("report", "--json", "--", "sh", "-c", f"make & {save}; wait")
    assert [(row["shared"], row["stale"]) for row in done.json["kernels"]] == [(400, True)]


@pytest.mark.parametrize("quit_when", ["compiling", "compiled"])
def test_a_save_while_it_compiles_and_then_a_quit(case, held_compile, cli, quit_when):
    case("save-then-quit")
    edit("a.cu", "#include <cub/cub.cuh>", "")  # it only makes the compile slow
    edit("Makefile", "@sleep 3", "@touch .compiled; sleep $${NAP:-0}")
    hold, paused = held_compile
    hold.touch()
    stop = threading.Event()

    def save_and_quit():
        edit("a.cu", "100", "200")
        hold.unlink()
        while not Path(".compiled" if quit_when == "compiled" else "a.o").exists():
            stop.wait(0.005)
        stop.set()

    assert build_while(follow("make", "NAP=60"), paused.exists, save_and_quit, stop).failed
    [row] = cli("report", "--json", "--", "make").json["kernels"]
    assert (row["shared"], row["stale"]) in [(800, False), (400, True)]


def test_a_header_that_the_makefile_does_not_know(case, cli):
    case("header-not-in-makefile")
    feed = follow()
    build(feed)
    assert wakes(feed, meanwhile=lambda: edit("n.h", "100", "200"))
    before = times()
    snapshot = build(feed)
    assert shared(snapshot) == [(400, True)]
    assert [each.message for each in snapshot.diagnostics] == [
        "make did not rebuild a.o, though n.h changed"
    ]
    assert rests(feed)
    assert times() == before

    gate = cli("report", "--fail-on", "spills", "--json", "--", "make")
    assert (gate.code, gate.json["kernels"][0]["stale"]) == (2, True)
    assert cli("report", "--save-baseline", "b.json", "--", "make").code == 2
    assert not Path("b.json").exists()

    assert wakes(feed, meanwhile=lambda: edit("n.h", "200", "100"))
    assert shared(build(feed)) == [(400, False)]


@pytest.mark.parametrize(
    "more",
    [
        "",
        "\t@date +%N > stamp.h; nvcc -E -include stamp.h a.cu -o a.ii\n",
        '\t@echo "// $$(cat count.h | wc -c)" >> count.h; nvcc -include count.h -ptx a.cu\n',
    ],
)
def test_two_instances_do_not_start_each_others_builds(case, more):
    case("two-instances-loop")
    Path("count.h").touch()
    Path("Makefile").write_text(Path("Makefile").read_text() + more)
    one, other = follow(), follow()
    build(one)
    assert rests(one)
    build(other)
    assert rests(one) and rests(other)
    edit("a.cu", "100", "200")
    for feed in (one, other):
        assert wakes(feed)
        assert {size for size, _ in shared(build(feed))} == {800}
    assert rests(one) and rests(other)


@needs("ccache")
@pytest.mark.parametrize("warmed_by", ["make", "cudascope"])
def test_a_compile_cache(case, cli, tmp_path, monkeypatch, warmed_by):
    case("ccache")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "compile cache"))
    for source in Path().glob("*.cu"):
        os.utime(source, (0, 0))  # ccache distrusts a file that is new
    run(["make"], ".") if warmed_by == "make" else build()
    run(["make", "clean"], ".")
    gate = cli("report", "--fail-on", "spills", "--json", "--", "make")
    assert gate.code == 1
    assert [(row["source"]["file"], row["stale"]) for row in gate.json["kernels"]] == [
        (str(Path(name).absolute()), False) for name in ("a.cu", "spill.cu")
    ]
    run(["make", "clean"], ".")
    assert "ptxas" not in run(["make"], ".")
    assert "cache_miss\t2\n" in run(["ccache", "--print-stats"], ".")


def test_a_copy_of_an_old_program_is_no_part_of_the_build(case, cli):
    case("leftover-binary")
    run(["make"], ".")
    shutil.copy("app", "app.old")
    edit("main.cu", "__launch_bounds__(1024,1)", "")
    run(["make", "clean"], ".")
    for _ in ("compiles", "has nothing to do"):
        gate = cli("report", "--fail-on", "spills", "--json", "--", "make")
        assert (gate.code, len(gate.json["kernels"])) == (0, 1)


def test_another_compiles_temporary_files_start_no_build(case, tmp_path):
    """nvcc looks at a file that a killed compile left in /tmp, if it gets the same process id."""
    case("two-instances-loop")
    leftover = tmp_path / "tmpxft_00000001_00000000"
    leftover.touch()
    Path("Makefile").write_text(f"{Path('Makefile').read_text()}\t@cat {leftover}\n")
    feed = follow()
    build(feed)
    for folder in (tmp_path, Path()):
        (folder / "tmpxft_00000002_00000000-2.cpp").write_text("// nvcc's own")
    assert rests(feed)
    assert wakes(feed, meanwhile=lambda: Path("new.cpp").write_text("// the user's"))
