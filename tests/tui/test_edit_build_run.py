"""Editing, building and running without leaving the app."""

import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from cudascope.actions.settings import load_settings
from cudascope.builds.saves import Saves
from cudascope.model.launches.program import Program, as_typed, typed_command
from cudascope.tui import editor
from tests.replay.program import command
from tests.tui.driving import drives, opened
from tests.tui.test_following_builds import entry
from tests.tui.tmux import REAL, Tmux, needs_tmux

PROJECT = Path(__file__).parents[1] / "projects/smoothing"
MORE_REGISTERS = "TAPS = 24", "TAPS = 72"
CURE = "void smooth(", "void __launch_bounds__(1024) smooth("

TWO_KERNELS = "__global__ void first() {}\n" + "\n" * 80 + "__global__ void second(int n) {}\n"
# It prints a log, once the gate outside its folder is open.
# $0 is a folder that lets the build go on. A file would be watched, and start another build.
BUILD = 'until [ -e "$0" ]; do sleep 0.02; done; cat log.txt && ! grep -q error log.txt'


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def types(user, key, text):
    await user.press(key)
    user.app.screen.query_one("Input").value = text
    await user.pilot.pause()
    await user.press("enter")


@pytest.mark.parametrize(
    ("line", "needs_shell"),
    [
        *((each, True) for each in ("./a > o", "N=1 ./a", "./a|cat", './a "$N"', "./a *.in ~/x")),
        *((each, False) for each in ("./a --n=1", "./a '>' '$N'", "./a 'it'\"'\"'s;'", "./a b~")),
    ],
)
def test_a_typed_line_means_the_same_once_it_is_saved(line, needs_shell):
    words = typed_command(line)
    assert words == (("bash", "-c", line) if needs_shell else tuple(shlex.split(line)))
    assert Program.parse(str(Program.from_typed(line, "")), "").command == words
    assert typed_command(as_typed(words)) == words
    assert Program.parse(line, "").command == tuple(shlex.split(line))


@pytest.mark.parametrize(("key", "dialog"), [("t", "Tune it?"), ("s", "compute-sanitizer")])
@drives
async def test_tuning_and_the_sanitizer_wait_for_the_build(
    bench, replayed_gpu, replayed_hook, tmp_path_factory, key, dialog
):
    gate = tmp_path_factory.mktemp("outside") / "gate"
    Path("log.txt").write_text(entry("_Z4blurPf", 32))
    async with opened(bench, command=("sh", "-c", BUILD, str(gate))) as user:
        await types(user, "P", "true")
        await user.sees("Enter runs it once", "launch")
        await user.press(key)
        await user.sees("waiting for the build", "launch")
        assert not user.reads(dialog)
        gate.mkdir()
        await user.sees(dialog)
        assert not user.app.state.history


@drives
async def test_a_queued_run_skips_a_build_that_a_save_has_outdated(
    bench, replayed_gpu, replayed_hook, tmp_path_factory, monkeypatch
):
    wait = Saves.wait  # slowed, as on NFS, so that the screen sees the gap between the two builds
    monkeypatch.setattr(Saves, "wait", lambda *given: (time.sleep(0.3), wait(*given)))
    outside = tmp_path_factory.mktemp("outside")
    gate, built, runs = outside / "gate", outside / "built", outside / "runs"
    Path("main.cu").write_text("first")
    build = 'cat main.cu > "$1"; until [ -e "$0" ]; do sleep 0.02; done'
    async with opened(bench, command=("sh", "-c", build, str(gate), str(built))) as user:
        await user.until(lambda: built.exists() and built.read_text() == "first")
        Path("main.cu").write_text("second")
        await types(user, "P", f"cat {built} >> {runs}")
        await user.press("enter")
        await user.sees("waiting for the build", "launch")
        gate.mkdir()
        await user.sees("Exit code 0", "launch")
        assert runs.read_text() == "second" and not user.reads("Old result")


@drives
async def test_runs_wait_for_the_build_become_old_and_rerun(
    bench, replayed_gpu, replayed_hook, tmp_path_factory
):
    outside = tmp_path_factory.mktemp("outside")
    gate, runs, log = outside / "gate", outside / "runs", Path("log.txt")
    log.write_text(entry("_Z4blurPf", 32))
    async with opened(bench, command=("sh", "-c", BUILD, str(gate))) as user:
        await types(user, "P", f"N=7 printenv N | tee -a {runs}")
        await user.press("enter")
        await user.sees("waiting for the build", "launch")
        assert not runs.exists()
        gate.mkdir()
        await user.sees("Exit code 0", "launch")
        await user.press("R")
        await user.sees("Old result. The code has changed", "launch")
        await user.built()
        assert runs.read_text() == "7\n"

        await user.press("A", "R", "r")
        await user.until(lambda: len(user.app.state.history) == 2)
        assert user.screen("launch").count(" old ") == 1
        await user.press("left_square_bracket")
        await user.until(lambda: " 7 " in user.screen("launch"))
        log.write_text("k.cu(3): error: no\n")
        await user.press("R", "left_square_bracket")
        await user.sees("the last build failed", "launch")
        assert runs.read_text() == "7\n7\n"
        await user.press("W")
    assert load_settings().program.command[:2] == ("bash", "-c")


@drives
async def test_a_launched_row_brings_its_shape_and_is_checked_at_it_after_a_build(
    bench, replayed_gpu, replayed_hook
):
    async with opened(bench) as user:
        await types(user, "P", shlex.join(command("heavy_in_debug")))
        await user.press("enter")
        await user.sees("✗ total refused", "kernels")
        symbol = user.app.state.launched[0].symbol
        Path("b.log").write_text(entry(symbol, 108))
        await types(user, "O", "b.log")
        await user.sees("✓ total", "kernels")
        await user.press("4", "enter")
        await user.sees("✗ total refused", "kernels")
        Path("b.log").write_text(entry(symbol, 64))
        await user.sees("✓ total old 1024 64", "kernels")
        await user.press("2", "enter")
        await user.sees("grid 3 block 1024", "launch")


@drives
async def test_the_start_screen_runs_nothing_until_a_pick(bench):
    Path("Makefile").write_text("all:\n\ttouch ran\n")
    Path("my.cu").write_text("")
    async with opened(bench, size=(80, 24)) as user:
        for offer in ("your build make -j", "your file my.cu", "your program", "example recursion"):
            await user.sees(offer)
        assert not Path("ran").exists()
        await user.press("enter")
        await user.until(Path("ran").exists)


@drives
async def test_a_saved_launch_shows_its_source_and_e_opens_it_or_the_error(bench, monkeypatch):
    lines = []

    def edit(_, command, __):
        lines.append(command[-2])
        Path(command[-1]).write_text(TWO_KERNELS + "__global__ void third() { oops; }\n")
        return True

    monkeypatch.setattr(editor, "hand_over", edit)
    Path("k.cu").write_text(TWO_KERNELS)
    Path("cudascope.toml").write_text(
        '[launches.a]\nfile = "k.cu"\nkernel = "first"\n'
        '[launches.b]\nfile = "k.cu"\nkernel = "second"\n'
    )
    async with opened(bench, "a", gpu="h100") as user:
        await user.sees("1 __global__ void first() {}", "kernels")
        user.app.state.choose("b")
        await user.sees("82 __global__ void second(int n) {}", "kernels")
        await user.sees("would launch", "launch")
        assert not user.reads("cooperative", "launch")
        x = user.screen("launch").splitlines()[1].index("more")
        await user.pilot.click("#form", offset=(x, 0), times=2)
        await user.sees("cooperative no", "launch")
        await user.press("s")
        await user.until(
            lambda: user.screen().count("void second") and not user.reads("void first")
        )
        await user.press("escape", "E")
        await user.sees("E opens the error", "kernels")
        await user.sees("k.cu:83", "kernels")
        await user.press("E")
        assert lines == ["+82", "+83"]
        x = user.screen("launch").splitlines()[0].index("History") + 1
        await user.pilot.click("#launch", offset=(x, 0))
        await user.sees("Nothing has run yet", "launch")


def configured_project(folder):
    shutil.copytree(PROJECT, folder)
    configure = ["cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_CUDA_ARCHITECTURES=native"]
    subprocess.run(configure, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.gpu
@pytest.mark.nvcc
@needs_tmux
@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("ninja")), reason="needs CMake")
def test_from_an_edit_to_a_701_and_through_the_sweep_to_a_pass(tmp_path):
    project, script = configured_project(tmp_path / "project"), tmp_path / "edit"
    script.write_text('#!/bin/sh\necho "editing $1"; read change; sed -i "$change" "$2"\n')
    script.chmod(0o755)

    def edit(old, new):
        terminal.press("2", "E")
        terminal.sees("editing +8")
        terminal.press(f"s/{old}/{new}/", "Enter")

    with Tmux(tmp_path, f"cd {project}; VISUAL={script} {REAL}") as terminal:
        terminal.sees("cmake --build build")
        terminal.press("Enter")
        terminal.sees("3 kernels")
        terminal.press("P", "build/smooth", "Enter")
        terminal.sees("Enter runs it once")
        terminal.press("Enter", "A")
        terminal.sees("build/smooth ✓")
        terminal.press("2", "/", "smooth", "Enter", "Escape")
        edit(*MORE_REGISTERS)
        terminal.sees("building")
        terminal.sees("build/smooth ✗ 701")
        assert "▲" in terminal.sees("✗ smooth")
        terminal.press("w")
        assert "__launch_bounds__(1024" in terminal.sees("✓ same")
        terminal.press("Escape")
        edit(*CURE)
        terminal.sees("build/smooth ✓")
        terminal.sees("✓ smooth")
        terminal.press("4", "r")
        assert terminal.sees("✗ 701 registers").count("✓ passed") >= 2
        terminal.press("q")
        terminal.sees("exit code 0")
