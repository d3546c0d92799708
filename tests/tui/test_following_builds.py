"""The Kernels pane on logs, binaries and builds."""

import pytest

from cudascope.actions.launch.lookup import find_launch
from cudascope.compiler.flags import Flags
from cudascope.compiler.nvrtc import Nvrtc
from tests.tui.driving import drives, opened
from tests.tui.tmux import REAL, Tmux, needs_tmux

REGISTERS = find_launch("registers").source.path


def entry(symbol, registers, arch="sm_90"):
    return (
        f"ptxas info    : Compiling entry function '{symbol}' for '{arch}'\n"
        f"ptxas info    : Function properties for {symbol}\n"
        "    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
        f"ptxas info    : Used {registers} registers, used 0 barriers\n"
    )


def names(user):
    return [kernel.symbol for kernel in user.app.panes["kernels"].table.selection.kernels]


@drives
async def test_a_log_is_followed_as_it_grows_and_when_it_is_rewritten(bench, tmp_path):
    log = tmp_path / "build.log"
    log.write_text("make: Entering directory\n")
    async with opened(bench, log) as user:
        await user.sees("NVCC_APPEND_FLAGS", "kernels")
        with log.open("a") as growing:
            growing.write(entry("first", 32) + entry("second", 40)[:-25])
            growing.flush()
            await user.sees("first 32", "kernels")
            growing.write(entry("second", 40)[-25:])
        await user.sees("second 40", "kernels")
        assert not user.reads("new", "kernels")
        log.write_text("make: Entering directory\n" + entry("first", 48) + entry("second", 40))
        await user.sees("first 48 ▲16", "kernels")


@drives
async def test_rows_are_sorted_grouped_and_split_by_architecture(bench, tmp_path):
    small, large = "_Z4blurILi3EEvPf", "_Z4blurILi9EEvPf"
    log = tmp_path / "build.log"
    log.write_text(
        entry(small, 20) + entry(large, 90) + entry("copy", 40) + entry("copy", 8, "sm_80")
    )
    async with opened(bench, log, gpu="h100") as user:
        await user.built()
        assert names(user) == [small, large, "copy"]
        await user.press("s", "s")
        assert names(user) == [large, "copy", small]
        await user.press("G")
        await user.sees("▸ 2× blur 90", "kernels")
        await user.press("right")
        await user.sees("blur<3> 20", "kernels")
        await user.press("a", "a")
        await user.sees("copy 8", "kernels")
        await user.sees("on sm_80 would launch", "kernels")


@drives
async def test_a_baseline_is_saved_and_compared_with(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build.log").write_text(entry("blur", 32))
    async with opened(bench, "build.log") as user:
        await user.built()
        await user.press("B", "enter")
        await user.sees("Saved.")
    (tmp_path / "build.log").write_text(entry("blur", 30))
    async with opened(bench, "build.log", baseline="cudascope-baseline.json") as user:
        await user.sees("blur 30 ▼2", "kernels")
    (tmp_path / "build.log").write_text(entry("other", 32))
    async with opened(bench, "build.log") as user:
        await user.built()
        await user.press("B", "enter")
        await user.sees("was not saved")
    assert "blur" in (tmp_path / "cudascope-baseline.json").read_text()


@drives
async def test_a_builds_output_is_a_key_away(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lines.txt").write_text("[ 50%] Building the blur\n" + entry("blur", 32))
    async with opened(bench, command=("cat", "lines.txt")) as user:
        await user.sees("blur 32", "kernels")
        await user.press("o")
        await user.sees("[ 50%] Building the blur")


@drives
async def test_a_binary_is_reloaded_when_it_changes(bench, tmp_path):
    def compile_with(flags):
        cubin = Nvrtc().compile(tmp_path / REGISTERS, "sm_90", Flags.parse(flags)).cubin
        (tmp_path / "k.cubin").write_bytes(cubin)

    compile_with("-maxrregcount=64")
    async with opened(bench, tmp_path / "k.cubin") as user:
        await user.sees("window_sums 64", "kernels")
        compile_with("-maxrregcount=32")
        await user.sees("window_sums 32 ▼32", "kernels")


@drives
async def test_what_if_and_other_gpus(bench):
    async with opened(bench, REGISTERS, gpu="h100", block=(1024, 1, 1)) as user:
        await user.built()
        await user.press("w")
        await user.sees("__launch_bounds__(1024")
        await user.press("y", "enter")
        await user.until(lambda: user.app.clipboard.startswith("__launch_bounds__("))
        await user.press("escape", "escape", "v")
        await user.sees("sm_120")
        await user.sees("701")


@needs_tmux
def test_the_editor_opens_at_a_spilling_line(tmp_path):
    (tmp_path / "edit").write_text('#!/bin/sh\necho "$@" > opened; echo editing; read done\n')
    (tmp_path / "edit").chmod(0o755)
    command = f"VISUAL=./edit {REAL} {REGISTERS} --gpu h100 --nvcc-flags=-maxrregcount=32"
    with Tmux(tmp_path, command) as terminal:
        terminal.sees("window_sums")
        terminal.press("p")
        terminal.sees("opens $EDITOR")
        terminal.press("e")
        terminal.sees("Edit which line?")
        terminal.press("Enter")
        terminal.sees("editing")
        terminal.press("Enter")
        terminal.sees("Where it spills")
        terminal.press("Escape", "q")
        terminal.sees("exit code 0")
    line, path = (tmp_path / "opened").read_text().split()
    assert (path, 5 <= int(line) <= 23) == (REGISTERS, True)


@needs_tmux
@pytest.mark.parametrize("target", ["-", ""])
def test_a_pipe_is_read_while_the_keyboard_works(tmp_path, target):
    (tmp_path / "one").write_text(entry("first", 32))
    (tmp_path / "two").write_text(entry("second", 40))
    build = "(cat one; until [ -e go ]; do sleep 0.1; done; cat two)"
    with Tmux(tmp_path, f"{build} | {REAL} {target}") as terminal:
        terminal.sees("first")
        terminal.press("i")
        terminal.sees("Occupancy by block size")
        terminal.press("Escape")
        (tmp_path / "go").touch()
        terminal.sees("second")
        terminal.press("q")
        terminal.sees("exit code 0")
