"""The panes give the verdicts that the commands do."""

import pytest

from cudascope.diagnosis.errors.codes import cuda_error
from tests.cli.test_one_verdict import BINARIES, GPUS, SOURCE, WIDE, mixed_program, program
from tests.tui.driving import drives, opened


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("targets", ["sm_80", "sm_80 compute_80", "sm_86 sm_90"])
@pytest.mark.parametrize("gpu", ["t4", "h100"])
@drives
async def test_every_pane_agrees_with_check(bench, tmp_path, targets, gpu):
    code = BINARIES[targets][GPUS.index(gpu)]
    words = f"would fail with {cuda_error(code).label}" if code else "would launch"
    async with opened(bench, program(tmp_path, targets), gpu=gpu) as user:
        await user.sees(words, "launch")
        await user.sees("✗ k" if code else "✓ k", "kernels")
        await user.press("2", "z")  # alone on the screen, Kernels gives the reason too
        await user.sees(words, "kernels")
        await user.press("v")
        await user.sees("built for")
        name = user.app.state.gpu.name.removeprefix("NVIDIA ")
        assert user.reads(f"{'✗' if code else '✓'} {name} sm_")


@drives
async def test_each_kernel_has_its_own_block_until_one_is_set(bench, tmp_path):
    async with opened(bench, program(tmp_path, "sm_90", SOURCE + WIDE), gpu="h100") as user:
        await user.built()
        await user.press("2", "s")
        await user.sees("block 128", "launch")
        await user.sees("would launch", "launch")
        await user.press("down")
        await user.sees("block 256", "launch")
        await user.sees("✓ k", "kernels")

        await user.press("b", "enter")
        await user.sees("✗ k", "kernels")
        await user.press("up")
        await user.sees("would fail with cudaErrorInvalidValue (1)", "launch")

        await user.press("b", "ctrl+u", *"auto", "enter")
        await user.sees("✓ k", "kernels")
        await user.sees("block 128", "launch")
        await user.press("W")
        await user.sees("Saved to")
        assert "launch" not in (tmp_path / "cudascope.toml").read_text().replace(str(tmp_path), "")


@drives
async def test_a_kernel_built_only_for_another_gpu_has_its_row(bench, tmp_path):
    async with opened(bench, mixed_program(tmp_path), gpu="h100") as user:
        await user.sees("✗ wide", "kernels")
        await user.sees("✓ k", "kernels")
        await user.sees("2 of 3", "kernels")


@drives
async def test_another_block_is_applied_only_when_chosen(bench, tmp_path):
    app = program(tmp_path, "sm_90")
    async with opened(bench, app, gpu="h100", block=(256, 1, 1)) as user:
        await user.sees("F Use 128 threads", "launch")
        await user.press("f")
        await user.sees("Press F to apply it.")
        assert user.app.state.launch.shape.block == (256, 1, 1)
        await user.press("F", "enter")
        await user.sees("block 128", "launch")
