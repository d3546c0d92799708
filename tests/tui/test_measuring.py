"""What-if with a GPU, and the search for an argument's largest value."""

import shutil
from pathlib import Path

import pytest

from cudascope.actions.launch.lookup import find_launch
from cudascope.tuning.budget import Effort
from tests.tui.driving import drives, opened

pytestmark = pytest.mark.usefixtures("any_gpu")


@drives
async def test_what_if_times_the_cures_and_copies_the_fastest(bench):
    async with opened(bench, "registers") as user:
        await user.built()
        await user.press("2", "w")
        await user.sees("Fastest with the same output")
        await user.sees("✓ reference")
        await user.press("y", "enter")
        await user.until(lambda: "dim3 grid(" in user.app.clipboard)


@pytest.mark.nvcc
@drives
async def test_what_if_advises_only_once_the_numbers_are_given(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(find_launch("registers").source.path, "sums.cu")
    command = ("nvcc", "-arch=sm_90", "-c", "sums.cu")
    async with opened(bench, command=command, block=(1024, 1, 1)) as user:
        await user.built()
        state = user.app.state
        state.set_launch(state.launch.with_argument("out", "random:1"))
        await user.press("2", "w")
        await user.sees("rounds=1 was assumed")
        await user.sees("? unchecked")
        assert not any(map(user.reads, ["✓ reference", "✓ same", "Fastest", "copies a line"]))
        await user.press("a")
        await user.enters("1")
        await user.sees("✓ reference")
        await user.sees("✓ same")
        assert state.launch.arguments == {"rounds": "1", "out": "random:1"}


@drives
async def test_what_if_only_compiles_where_an_argument_is_missing(bench, tmp_path):
    Path(source := tmp_path / "k.cu").write_text("__global__ void k(float** rows) { **rows = 1; }")
    async with opened(bench, source) as user:
        await user.built()
        await user.press("2", "w")
        await user.sees("Not timed")
        await user.sees("no change")


@drives
async def test_the_largest_value_of_an_argument(bench, monkeypatch):
    monkeypatch.setattr(Effort, "memory_from", lambda *_: 8 << 30)  # the same on any GPU
    async with opened(bench, "nesting") as user:
        await user.built()
        state = user.app.state
        state.set_launch(state.launch.with_argument("fan_out", "4"))
        await user.press("T")
        await user.sees("depth, now 2,500")
        await user.press("enter")
        await user.sees("the most that the driver grants")
        await user.sees("24 levels")
