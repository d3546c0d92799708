"""`W` keeps what the user changed, and loses nothing that they had kept."""

import tomllib
from pathlib import Path

import pytest

from tests.cli.ptxas_logs import entry, write_log
from tests.tui.driving import drives, opened

SETTINGS = Path("cudascope.toml")
DEEP = """
flags = "-DN=1"
[limits]
stack = "2 KiB"
[launches.deep]
file = "k.cu"
kernel = "first"
limits = { stack = "64 KiB" }
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.cu").write_text("__global__ void first() {}\n__global__ void second() {}")


def kept():
    return tomllib.loads(SETTINGS.read_text())


async def writes(user):
    await user.press("W")
    await user.sees("Saved to cudascope.toml")


@drives
async def test_a_rows_launch_comes_back_as_it_was_saved(bench):
    async with opened(bench, "k.cu", gpu="h100") as user:
        await user.sees("would launch", "launch")
        await user.press("4", "space")
        await user.enters("4096")
        await writes(user)
    before = SETTINGS.read_text()
    async with opened(bench, gpu="h100") as user:
        await user.sees("grid 4096", "launch")
        await user.press("2", "down", "up")
        await writes(user)
    assert SETTINGS.read_text() == before


@drives
async def test_a_launch_opens_on_its_file_and_its_limits_stay_its_own(bench):
    SETTINGS.write_text(DEEP)
    async with opened(bench, "deep", gpu="h100") as user:
        await user.sees("second", "kernels")
        await writes(user)
    assert kept()["limits"] == {"stack": "2 KiB"}
    assert kept()["launches"]["deep"]["limits"] == {"stack": "64 KiB"}


@drives
async def test_flags_can_be_cleared(bench):
    SETTINGS.write_text(DEEP)
    async with opened(bench, "k.cu", gpu="h100") as user:
        await user.built()
        await user.press("2", "c", "ctrl+u", "enter")
        await writes(user)
    assert "flags" not in kept()


@drives
async def test_flags_that_were_not_trusted_stay_in_the_file(bench):
    SETTINGS.write_text('flags = "-ccbin g++"\n')
    async with opened(bench, "k.cu", gpu="h100") as user:
        await user.sees("Allow that?")
        await user.press("escape")
        await user.sees("Opened without the saved commands and flags.")
        await writes(user)
    assert kept()["flags"] == "-ccbin g++"


@drives
async def test_a_declined_launch_is_said_to_be_left_out(bench):
    SETTINGS.write_text(DEEP + 'flags = "-ccbin g++"\n')
    async with opened(bench, "deep", gpu="h100") as user:
        await user.sees("Allow that?")
        await user.press("n")
        await user.sees("Opened without the saved launch deep and its flags.")


@pytest.mark.parametrize(("target", "block"), [("k.cu", None), ("b.log", (64, 1, 1))])
@drives
async def test_an_untouched_row_or_one_with_no_code_is_no_launch(bench, target, block):
    write_log(Path("b.log"), entry())
    async with opened(bench, target, gpu="h100", block=block) as user:
        await user.built()
        await writes(user)
    assert "launches" not in kept()


@pytest.mark.nvcc
@drives
async def test_an_untouched_row_of_a_build_is_no_launch(bench):
    command = "nvcc", "-arch=sm_90", "-DN=1", "-cubin", "k.cu"
    async with opened(bench, command=command, gpu="h100") as user:
        await user.built()
        await user.until(lambda: user.app.state.launch)
        await writes(user)
    assert "launches" not in kept()


@drives
async def test_a_launchs_shape_and_limits_do_not_spread_to_other_rows(bench):
    SETTINGS.write_text(DEEP + "grid = 64\n")
    async with opened(bench, "deep", gpu="h100") as user:
        await user.built()
        assert user.app.state.limits == {"stack": 64 << 10}
        await user.press("2", "down", "up")
        await writes(user)
    assert (kept()["limits"], list(kept()["launches"])) == ({"stack": "2 KiB"}, ["deep"])


@drives
async def test_edits_to_the_file_meanwhile_stay(bench):
    SETTINGS.write_text('program = "./app old"' + DEEP)
    async with opened(bench, "k.cu", gpu="h100") as user:
        await user.built()
        edited = SETTINGS.read_text().replace("old", "new").replace("N=1", "N=2")
        SETTINGS.write_text(edited.replace('"2 KiB"', '"4 KiB"\nheap = "1 GiB"'))
        await user.press("3", "down", "plus")
        await writes(user)
        await user.press("W")
    assert (kept()["program"], kept()["flags"]) == ("./app new", "-DN=2")
    assert kept()["limits"] == {"stack": "4 KiB", "heap": "1 GiB", "pending": 4096}
