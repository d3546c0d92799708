"""From a run to a capture, a sweep, an edit and a replay, by keys alone."""

import shutil
import sys
from pathlib import Path

import pytest

from cudascope.readers.binaries.captures import read_capture
from tests.gpu.test_programs import PROGRAMS
from tests.tui.driving import drives, opened
from tests.tui.test_edit_build_run import types

STORED = Path(__file__).parents[1] / "data/capture-format-1.capture"
TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def shifted(x, out, n, size: tl.constexpr):
    at = tl.program_id(0) * size + tl.arange(0, size)
    tl.store(out + at, tl.load(x + at, at < n) + 1.0, at < n)

x = torch.randn(1 << 24, device="cuda")
SIZE = 128
shifted[(x.numel() // SIZE,)](x, torch.zeros_like(x), x.numel(), SIZE)
torch.cuda.synchronize()
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@drives
async def test_a_stored_capture_opens_with_its_own_launch_and_runs_nothing(bench, replayed_gpu):
    async with opened(bench, STORED) as user:
        await user.sees("image.out 256 B f32 0 to 24.5, 1 NaN 48 changed")
        assert user.reads("block 64") and user.reads("image.width 48") and user.reads("by 0.5")
        assert user.reads("Enter replays it") and not bench.holds_gpu
        await user.press("4", "K", "enter")
        await user.sees("Saved. To replay it: cudascope launch scale.capture")
    assert Path("scale.capture").read_bytes() == STORED.read_bytes()
    assert Path("scale.capture").stat().st_mode & 0o777 == 0o600


@drives
async def test_without_a_gpu_it_still_shows_what_it_holds(bench):
    async with opened(bench, STORED, size=(80, 24)) as user:
        await user.built()
        await user.press("4")
        await user.sees("image.in 256 B f32 0 to 63, 1 NaN unchanged")
        await user.sees("Launching needs a GPU")


@pytest.mark.nvcc
@drives
async def test_a_source_beside_it_gives_the_code_until_its_parameters_change(bench, replayed_gpu):
    shutil.copy(PROGRAMS / "small_capture.cu", ".")
    async with opened(bench, STORED, "small_capture.cu") as user:
        state = user.app.state
        await user.until(lambda: state.launch and state.launch.source.path == "small_capture.cu")
        assert state.launch.capture == str(STORED)
        edit("small_capture.cu", "float by", "double by")
        await user.sees("The parameters of scale have changed")
        pane = user.app.panes["launch"]
        pane._forecast.refresh()  # as the end of a build does
        assert pane.has_stale_capture
        edit("small_capture.cu", "double by", "float by")
        await user.sees("Enter replays it")
        assert not pane.has_stale_capture


@pytest.mark.gpu
@pytest.mark.nvcc
@drives
async def test_a_built_programs_kernel_is_captured_swept_edited_and_replayed(bench):
    shutil.copy(PROGRAMS / "captured.cu", ".")
    build = "nvcc", "-arch=native", "-DOFFSET=3", "captured.cu", "-o", "program"
    async with opened(bench, command=build) as user:
        await user.built()
        await types(user, "P", "./program plain")
        await user.press("enter")
        await user.sees("./program plain ✓")
        await user.press("2", "slash")
        await user.enters("twice(")
        await user.press("C")
        await user.sees("Enter replays it")
        await user.sees("in 4 MiB f32 0 to 999 unchanged")
        await user.press("enter")
        await user.sees("✓ Same output as the program's")
        await user.press("w")
        await user.sees("✓ same")
        await user.press("escape")
        edit("captured.cu", "2 * in[i] +", "in[i] + in[i] +")  # the same, given the build's OFFSET
        await user.sees("the captured launch")
        await user.sees("✓ Same output")
        edit("captured.cu", "i == 7 ? OFFSET", "i == 8 ? OFFSET")
        await user.sees("2 elements of out differ")
        edit(
            "captured.cu",
            "twice(const float* in, float* out, int n)",
            "twice(const float* in, float* out, long n)",
        )
        await user.sees("have changed, so the captured data no longer fits it")
        await user.press("C")
        await user.sees("Enter replays it")
        assert read_capture(Path(user.app.state.launch.capture)).symbol == "_Z5twicePKfPfl"
        assert len(list(Path(bench.scratch.name).glob("*.capture"))) == 1


@pytest.mark.gpu
@drives
async def test_a_triton_kernels_new_code_is_fetched_from_the_program(bench):
    pytest.importorskip("triton")
    Path("shift.py").write_text(TRITON)
    async with opened(bench) as user:
        await types(user, "P", f"{sys.executable} shift.py")
        await user.press("enter")
        await user.sees("No launch failed")
        await user.press("2", "slash")
        await user.enters("shifted")
        await user.press("w")
        await user.sees("✓ reference")
        await user.press("escape", "enter")
        await user.sees("✓ Same output as the program's")
        edit("shift.py", "SIZE = 128", "SIZE = 2048")
        await user.sees("faster than the captured launch")
        assert user.reads("✓ Same output") and user.reads("grid 8192")


@pytest.mark.nvcc
@drives
async def test_a_save_during_a_build_does_not_wait_for_it(bench, replayed_gpu, tmp_path_factory):
    gate = tmp_path_factory.mktemp("outside") / "gate"
    gate.touch()
    shutil.copy(PROGRAMS / "small_capture.cu", ".")
    build = 'nvcc -arch=sm_90 -cubin small_capture.cu && until [ -e "$0" ]; do sleep 0.02; done'
    async with opened(bench, STORED, command=("sh", "-c", build, str(gate))) as user:
        state = user.app.state
        await user.until(lambda: state.launch and state.launch.source.path.endswith(".cu"))
        await user.built()
        gate.unlink()
        edit("small_capture.cu", "float by", "float  by")
        await user.until(lambda: state.building)
        version = state.code_version
        edit("small_capture.cu", "float  by", "float   by")
        await user.until(lambda: state.code_version > version)
        assert state.building
        gate.touch()


@pytest.mark.nvcc
@drives
async def test_parameters_changed_during_a_build_ask_for_a_new_capture(
    bench, replayed_gpu, tmp_path_factory
):
    gate = tmp_path_factory.mktemp("outside") / "gate"
    gate.touch()
    shutil.copy(PROGRAMS / "small_capture.cu", ".")
    build = 'nvcc -arch=sm_90 -cubin small_capture.cu && until [ -e "$0" ]; do sleep 0.02; done'
    async with opened(bench, STORED, command=("sh", "-c", build, str(gate))) as user:
        state, pane = user.app.state, user.app.panes["launch"]
        await user.until(lambda: state.launch and state.launch.source.path.endswith(".cu"))
        await user.built()
        await user.until(lambda: pane._forecast.prediction)
        gate.unlink()
        await user.press("R")
        await user.until(lambda: state.building)
        edit("small_capture.cu", "float by", "double by")
        await user.press("4", "enter")
        await user.sees("The parameters of scale have changed")
        assert pane.has_stale_capture and not user.reads("Enter replays it")
        gate.touch()
