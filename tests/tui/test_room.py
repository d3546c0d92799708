"""What gets the room on the screen, and in what order a result reads."""

import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from cudascope.actions.program import run
from cudascope.gpu import devices
from cudascope.model.launches.counters import Counters
from tests.replay.program import command
from tests.timed_runs import run_of, symbol_of, timed
from tests.tui.driving import drives, opened
from tests.tui.test_edit_build_run import types
from tests.tui.test_following_builds import entry

pytestmark = pytest.mark.usefixtures("replayed_gpu", "replayed_hook")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@drives
async def test_the_table_gets_the_room_at_each_size_in_ascii(bench, monkeypatch):
    Path("b.log").write_text("".join(entry(symbol_of(f"step_{n}"), 32) for n in range(40)))
    heap = Counters(mallocs=9, malloc_bytes=4 << 20, most_allocated=4 << 20)
    monkeypatch.setattr(run, "run_once", lambda *_: run_of(timed("step_0", 50), counters=heap))
    machine = devices.survey()
    named = replace(machine, gpus=(replace(machine.gpus[0], name="NVIDIA H200"),))
    monkeypatch.setattr(devices, "survey", lambda: named)  # a longer name would not fit at 80
    async with opened(bench, "b.log", ascii_only=True) as user:
        await user.built()
        await types(user, "P", "./an/app --with a-long-command-line")
        await user.press("enter", "A", "2")
        await user.sees("heap 8 MiB =====..... at most 4 MiB", "limits")
        await user.sees("stack 1 KiB unknown", "limits")
        for size, rows in (((80, 24), 13), ((100, 30), 8), ((120, 40), 15), ((200, 50), 14)):
            await user.pilot.resize_terminal(*size)
            await user.until(lambda rows=rows: user.screen("kernels").count("+ step_") >= rows)
            title, *_, hints = user.screen().split("\n")
            assert all(map(user.reads, ("1 Device", "2 Kernels", "3 Limits", "4 ")))
            assert title.rstrip().endswith(("auto-rerun on", "driver 13.0"))
            assert hints.rstrip().endswith("? help  q quit")
            assert user.screen().isascii()


@drives
async def test_a_refusal_reads_verdict_launch_fix_and_i_has_the_arithmetic(bench):
    async with opened(bench, size=(80, 24)) as user:
        await types(user, "P", shlex.join(command("heavy_in_debug")))
        await user.press("enter")
        await user.sees("__launch_bounds__(1024)")
        parts = "OutOfResources (701)", "total was refused", "uses 108 registers", "Compile total"
        places = [user.screen().index(part) for part in parts]
        assert places == sorted(places) and not user.reads("Refused with")
        await user.pilot.resize_terminal(120, 40)
        await user.sees("✗ total refused", "kernels")
        assert user.screen().count("uses 108 registers") == 1
        await user.press("i")
        await user.sees("It has 108 registers per thread")


@drives
async def test_a_failure_gets_the_lines_that_it_needs_and_the_table_keeps_the_rest(bench):
    async with opened(bench, "registers") as user:
        await user.sees("i shows the evidence", "launch")
        assert user.app.panes["launch"].size.height > 11
        await user.press("x")
        await user.enters("recursion")
        await user.press("enter")
        await user.sees("f Set the stack to", "launch")
        await user.sees("wait_for", "kernels")  # the last of 14 rows
        assert user.reads("i shows the evidence", "launch")


@drives
async def test_a_programs_kernels_are_not_mixed_with_the_examples(bench):
    async with opened(bench) as user:
        await user.sees("saxpy", "kernels")
        await types(user, "P", shlex.join(command("child_per_thread+probes")))
        await user.press("enter")
        await user.sees("pending 2,048 ━━━━━━━━━━ 3,072 grids dropped", "limits")
        await user.sees("✓ parent 1", "kernels")
        assert not user.reads("saxpy", "kernels")
        await user.press("left_square_bracket")
        await user.sees("14 kernels", "kernels")
        assert not user.reads("per launch", "kernels")


@drives
async def test_a_saved_program_opens_on_its_tab(bench):
    Path("my.cu").write_text("")  # which would otherwise bring up the start screen
    async with opened(bench) as user:
        await user.press("escape")
        await types(user, "P", "./app 7")
        await user.press("W")
        await user.sees("Saved to cudascope.toml")
    async with opened(bench) as user:
        await user.sees("$ ./app 7", "launch")
        assert user.app.panes["launch"].has_focus


@drives
async def test_a_long_form_follows_its_cursor(bench):
    parameters = ", ".join(f"int parameter_{n}" for n in range(40))
    Path("k.cu").write_text(f"__global__ void wide({parameters}) {{}}")
    async with opened(bench, "k.cu", size=(100, 30)) as user:
        await user.press("4")
        await user.sees("parameter_0", "launch")
        assert not user.reads("parameter_39", "launch")
        await user.press("left", "left")
        await user.sees("parameter_39", "launch")
        await user.sees("would launch", "launch")
