"""A key acts on what the screen shows, and no pane contradicts another."""

import os
import threading
from pathlib import Path

import pytest

from cudascope.actions.report.feeds.sources import SourceFeed
from cudascope.model.launches.launch import Source
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import cancelled_by
from tests.cli.ptxas_logs import entry, write_log
from tests.cli.test_targets_and_shapes import BLUR
from tests.readers.made_binaries import compiled
from tests.tui.driving import drives, opened
from tests.tui.test_program_pane import name_program


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@drives
async def test_enter_launches_the_example_that_was_just_picked(bench, replayed_gpu):
    Path("k.cu").write_text("__global__ void mine() {}")
    async with opened(bench, "k.cu") as user:
        await user.built()
        await user.press("x")
        await user.enters("saxpy")
        await user.press("enter")
        await user.sees("Passed", "launch")
        assert user.app.state.chosen == "saxpy"


@drives
async def test_enter_launches_nothing_where_no_row_matches(bench, replayed_gpu):
    async with opened(bench) as user:
        await user.built()
        await user.press("2", "slash", *"zzz", "enter", "enter")
        assert not user.app.pane_layout.launch.running
        assert not user.reads("Passed")


@drives
async def test_the_line_of_an_applied_fix_can_be_copied(bench, replayed_gpu):
    async with opened(bench, "shared") as user:
        await user.press("enter")
        await user.sees("cudaErrorInvalidValue", "launch")
        await user.press("f")
        await user.sees("Passed", "launch")
        await user.press("y")
        await user.until(lambda: "MaxDynamicSharedMemorySize" in user.app.clipboard)


@drives
async def test_a_fix_typed_ahead_waits_for_the_prediction(bench):
    Path("k.cu").write_text(BLUR + "template __global__ void blur<80>(float*, int);")
    async with opened(bench, "k.cu", gpu="h100") as user:
        await user.sees("would launch", "launch")
        user.app.state.update(shape=Shape(block=(1024, 1, 1)))
        user.app.pane_layout.launch.action_fix()
        await user.until(lambda: user.app.state.launch.launch_bounds == 1024)


@drives
async def test_an_instantiated_template_has_its_figures_in_launch(bench):
    Path("k.cu").write_text(BLUR)
    async with opened(bench, "k.cu", gpu="h100") as user:
        await user.sees("No kernels yet")
        await user.press("n")
        await user.enters("blur<80>")
        await user.sees("would launch", "launch")
        await user.press("i")
        await user.sees("spill stores")
        await user.sees("blur<80>(float*, int)")


@drives
async def test_a_program_that_runs_out_of_sight_is_shown_and_stopped(
    bench, replayed_gpu, replayed_hook
):
    async with opened(bench, size=(80, 24)) as user:
        await name_program(user, "sleep 600")
        await user.press("enter", "x")
        await user.enters("saxpy")
        await user.sees("sleep 600 running")
        await user.press("enter")
        await user.sees("Your program is still running")
        await user.press("escape")
        await user.until(lambda: not user.reads("your program is running"))


@drives
async def test_the_catalogue_narrows_as_a_name_is_typed(bench, replayed_gpu):
    async with opened(bench, size=(80, 24)) as user:
        await user.press("g")
        await user.enters("4090")
        assert user.app.state.gpu.name == "RTX 4090"


@drives
async def test_of_several_architectures_the_one_that_would_run_is_judged(bench):
    log = write_log(Path("b.log"), entry(arch="sm_80"), entry(arch="sm_90"))
    async with opened(bench, log, gpu="RTX 4090") as user:
        await user.sees("on RTX 4090 would launch", "kernels")
        await user.sees("a: sm_80")


@drives
async def test_other_gpus_include_the_target(bench):
    async with opened(bench, write_log(Path("b.log"), entry(arch="sm_80")), gpu="L40S") as user:
        await user.built()
        await user.press("v")
        await user.until(lambda: user.reads("On other GPUs") and user.reads("sm_89"))
        assert user.screen().count("L40S") > 1


@drives
async def test_rows_of_a_binary_that_has_gone_say_so(bench):
    Path("k.cubin").write_bytes(compiled().cubin)
    async with opened(bench, "k.cubin") as user:
        await user.built()
        Path("k.cubin").unlink()
        await user.sees("when it could last be read", "kernels")
        await user.press("j")
        await user.sees("can't read k.cubin: No such file", "launch")


@drives
async def test_steps_stay_within_what_a_limit_takes(bench):
    async with opened(bench, gpu="h100") as user:
        await user.press("3", "down", "down", "down", "right", "down", "down", *["right"] * 3)
        assert user.app.state.limits == {"printf_fifo": 9 << 20, "l2_fetch": 128}


@pytest.mark.nvcc
@pytest.mark.compiles_anew
def test_a_compile_is_stopped_at_once_and_keeps_the_last_rows(bench):
    path, stop = Path("k.cu"), threading.Event()
    path.write_text("__global__ void quick() {}")
    feed = SourceFeed(bench, [Source(str(path))], "sm_90")
    rows = feed.refresh(lambda _: None).kernels
    os.mkfifo("never.h")
    path.write_text('#include "never.h"')
    threading.Timer(0.5, stop.set).start()
    with cancelled_by(stop):
        stopped = feed.refresh(lambda _: None)
    assert (stopped.kernels, stopped.failed) == (rows, True)
    assert "was stopped" in stopped.diagnostics[-1].message
