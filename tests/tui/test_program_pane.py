"""Running, tuning and keeping a user's own program, by keys."""

import shlex
from pathlib import Path

import pytest

from cudascope.actions.settings import load_settings
from cudascope.compiler import whole_program
from cudascope.gpu import usage
from cudascope.model.hardware.gpu import Usage
from cudascope.system import processes
from tests.replay.program import command
from tests.tui.driving import drives, opened


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch, replayed_gpu, replayed_hook):
    monkeypatch.chdir(tmp_path)


async def name_program(user, text):
    await user.press("P")
    user.app.screen.query_one("Input").value = text
    await user.press("enter")
    await user.sees("Enter runs it once")


@drives
async def test_a_program_fails_is_tuned_passes_and_is_kept(bench):
    async with opened(bench) as user:
        await name_program(user, shlex.join(command("virtual_recursion")))
        await user.press("enter")
        await user.sees("cudaErrorIllegalAddress (700)", "launch")
        await user.press("t")
        await user.sees("This reruns the program")
        await user.sees("To check its output too")
        await user.press("enter")
        await user.sees("Tuned: stack 13 KiB")
        await user.press("y")
        await user.enters("cupy")
        await user.sees("deviceSetLimit(0, 13312)")
        await user.press("escape", "f")
        await user.sees("visited 82", "launch")
        await user.sees("13 KiB", "limits")
        await user.press("W")
        await user.sees("Saved to cudascope.toml: limits, program.")
        await user.press("x")
        await user.enters("saxpy")
        await user.sees("Enter launches it", "launch")
    assert load_settings().limits == {"stack": 13312}


@drives
async def test_escape_stops_a_program_whose_output_shows_as_it_runs(bench):
    async with opened(bench, size=(80, 24)) as user:
        await name_program(user, "sh -c 'echo [bold]$((6 * 7)); sleep 600'")
        await user.press("enter")
        await user.sees("[bold]42")
        await user.press("escape")
        await user.sees("was stopped")


def in_shell(script, name):
    return shlex.join(["sh", "-c", script.format(shlex.join(command(name)))])


def row_of(user, name):
    return next(line for line in user.screen("kernels").split("\n") if f" {name} " in line)


@drives
async def test_a_refused_kernel_is_marked_at_the_block_that_it_used(bench):
    async with opened(bench) as user:
        await user.built()
        await name_program(user, shlex.join(command("heavy_in_debug")))
        await user.press("enter")
        await user.sees("total was refused 50 times (launch 1; grid 3 block 1024)", "launch")
        await user.sees("refused", "kernels")
        assert row_of(user, "total").split()[:6] == ["✗", "total", "refused", "3", "1024", "108"]
        await user.press("2", "s", "i")
        await user.sees("50 refused, the first with grid 3 block 1024")
        await user.press("escape")
        assert user.app.state.tab == "program"
        await name_program(user, "true")
        await user.until(lambda: not user.reads("refused", "kernels"))


@drives
async def test_a_running_program_shows_its_kernel_and_escape_names_it(bench):
    hangs = '{}; sed -i /^fault/d "$CUDASCOPE_RECORDS"/*.log; sleep 600'
    async with opened(bench) as user:
        await name_program(user, in_shell(hangs, "virtual_recursion"))
        await user.press("enter")
        await user.sees("1 launch; in walk", "launch")
        await user.sees("✓ walk 1", "kernels")
        await user.press("escape")
        await user.sees("walk had been running for", "launch")
        assert not user.reads("L locate")  # with one suspect, a rerun would add nothing
        await user.sees("✗ walk 1", "kernels")
        await user.press("o")  # the Program tab no longer says it
        await user.sees("It was still running", "kernels")


@drives
async def test_a_program_that_outlives_a_fault_has_it_named_at_once(bench):
    async with opened(bench) as user:
        await name_program(user, in_shell("{}; sleep 600", "virtual_recursion"))
        await user.press("enter")
        await user.sees("1 launch, then a fault in walk", "launch")
        await user.press("escape")
        await user.sees("walk faulted", "launch")


@drives
async def test_l_adds_the_faulting_line_with_its_text(bench):
    Path("k.cu").write_text("assert(n > 0);\n")
    Path("said").write_text("k.cu:1: walk: block: [0,0,0], thread: [0,0,0] Assertion `n` failed.\n")
    script = '{}; if [ "$CUDASCOPE_LOCATE" ]; then cat said; fi'
    async with opened(bench) as user:
        await user.press("escape")  # the start screen offers k.cu
        await name_program(user, in_shell(script, "virtual_recursion"))
        await user.press("L")
        await user.sees("L finds the faulting line after")
        await user.press("enter")
        await user.sees("walk faulted", "launch")
        await user.press("2", "L")
        await user.sees("faulted at k.cu:1 assert(n > 0);", "launch")
        assert user.reads("✗ walk 1", "kernels") and not user.reads("It faulted", "kernels")
        await user.press("2", "z")
        await user.sees("It faulted", "kernels")


@drives
async def test_a_failure_that_only_the_program_saw_is_explained_from_its_output(bench):
    Path("said").write_text(
        "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 393216, "
        "Hardware limit: 232448. Reducing block sizes or `num_stages` may help.\n"
    )
    async with opened(bench) as user:
        await name_program(user, "sh -c 'cat said; exit 1'")
        await user.press("enter")
        await user.sees("384 KiB", "launch")
        await user.press("i")
        await user.sees("This is from the program's own output.")


@drives
async def test_t_tunes_a_kernel(bench):
    async with opened(bench, "recursion") as user:
        await user.press("t")
        await user.sees("Tuned: stack 14 KiB")
        await user.press("f")
        await user.sees("Passed", "launch")


@drives
async def test_a_saved_build_is_shown_and_waits_for_a_key(bench):
    Path("cudascope.toml").write_text('build = "touch ran"\n[limits]\nstack = "4k"')
    async with opened(bench) as user:
        await user.sees("touch ran")
        await user.press("n")
        await user.built()
        assert user.reads("4 KiB", "limits")
        await user.press("W")
        await user.sees("Saved")
    assert not Path("ran").exists()
    async with opened(bench) as user:
        await user.sees("touch ran")
        await user.press("y")
        await user.until(Path("ran").exists)


@drives
async def test_a_limit_that_takes_over_half_of_the_free_memory_asks_first(bench, monkeypatch):
    monkeypatch.setattr(usage, "read_usage", lambda gpu: Usage(memory_free=4 << 30))
    async with opened(bench, "recursion", limits={"stack": 14336}) as user:
        await user.press("enter")
        await user.sees("over half of the 4 GiB")
        await user.press("n")
        assert user.app.state.applied is None
        await user.press("enter", "y")
        await user.sees("Passed", "launch")


@drives
async def test_memory_that_a_finished_program_had_is_not_counted_as_held(bench, monkeypatch):
    monkeypatch.setattr(usage, "read_usage", lambda gpu: Usage(memory_free=8 << 30))
    async with opened(bench, limits={"stack": 12 << 10}) as user:
        await name_program(user, shlex.join(command("virtual_recursion")))
        await user.press("enter")
        await user.sees("visited 82", "launch")
        await user.press("3", "plus", "enter")
        await user.sees("over half of the 8 GiB")


@drives
async def test_escape_stops_the_build_of_a_cu_program_and_nothing_runs(bench, monkeypatch):
    def slow_build(base, folder, probes_for):
        processes.run(["sh", "-c", "touch building; sleep 20"])
        return Path("ran.sh").absolute(), base

    monkeypatch.setattr(whole_program, "build_program", slow_build)
    Path("k.cu").write_text("__global__ void k() {}\n")
    Path("ran.sh").write_text("#!/bin/sh\ntouch ran\n")
    Path("ran.sh").chmod(0o755)
    async with opened(bench) as user:
        await user.press("escape")  # the start screen offers k.cu
        await name_program(user, "k.cu")
        await user.press("enter")
        await user.until(Path("building").exists)
        await user.press("escape")
        await user.sees("was stopped", "launch")
    assert not Path("ran").exists()
