"""A new user on a shared node: what to press, and what went wrong."""

import sys
from pathlib import Path

import pytest
from textual import events

from cudascope.gpu import client
from tests.tui.driving import drives, opened

REFUSING_WORKER = """
from cudascope.gpu.worker.serving import serve
from cudascope.model.launches.job import Outcome
serve(lambda *_: Outcome(code={}, stage="context"))
"""
KILLED_WORKER = """
import os, pathlib, signal, time
from cudascope.gpu.worker.serving import serve
def wait_then_die(*_):
    while not pathlib.Path({!r}).exists():
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGKILL)
serve(wait_then_die)
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hints(user):
    return user.screen().splitlines()[-1]


@drives
async def test_with_no_gpu_the_first_screen_leads_to_a_verdict(bench):
    async with opened(bench, size=(80, 24)) as user:
        await user.sees("Tests hide the GPU. ┃ ┃ Pick a GPU")
        await user.until(lambda: hints(user).startswith(" Enter pick  / search"))
        await user.press("enter")
        await user.sees("Predicted, not launched")
        assert "launch" not in hints(user)
        await user.built()
        built = user.app.panes["kernels"].table.listing.architectures
        assert built == [user.app.state.gpu.arch.name]


@drives
async def test_enter_after_picking_an_example_does_not_pick_a_gpu(bench):
    async with opened(bench) as user:
        await user.sees("Pick a GPU")
        await user.press("x")
        await user.enters("saxpy")
        await user.until(lambda: user.app.pane_layout.active is user.app.panes["launch"])
        await user.press("enter")
        assert user.app.state.gpu is None


@drives
async def test_browsing_makes_no_context_and_hints_follow_the_focus(bench, replayed_gpu):
    async with opened(bench, "recursion", size=(80, 24)) as user:
        await user.built()
        for key, hint in (("1", "/ search"), ("2", "i detail"), ("3", "a apply"), ("4", "Space")):
            await user.press(key)
            await user.until(lambda hint=hint: hint in hints(user))
            assert "f fix" not in hints(user)
        assert not bench.holds_gpu
        await user.press("enter")
        await user.until(lambda: hints(user).startswith(" f fix  Enter launch  y copy"))

        await user.press("question_mark")
        user.app.post_message(events.Paste("CUDA error: too many resources requested for launch"))
        await user.sees("cudaErrorLaunchOutOfResources (701)")


@pytest.mark.parametrize(("code", "why"), [(2, "has no free memory"), (46, "is in exclusive mode")])
@drives
async def test_a_gpu_that_gives_no_context(bench, replayed_gpu, monkeypatch, code, why):
    worker = [sys.executable, "-c", REFUSING_WORKER.format(code)]
    monkeypatch.setattr(client, "WORKER_COMMAND", worker)
    Path("my.cu").write_text("__global__ void ours() {}")
    async with opened(bench, "my.cu") as user:
        await user.sees("Enter launches")
        await user.press("enter")
        await user.sees(f"Nothing ran: the GPU {why}", "launch")
        assert user.app.state.applied is None
        await user.press("3", "a")
        await user.until(lambda: user.screen().count("Nothing ran") == 2)
        await user.press("t")
        await user.until(
            lambda: str(code) in user.screen() and user.reads("cudaError") and user.reads("Trials")
        )


@drives
async def test_a_killed_worker_is_reported(bench, replayed_gpu, monkeypatch, tmp_path):
    worker = [sys.executable, "-c", KILLED_WORKER.format(str(tmp_path / "die"))]
    monkeypatch.setattr(client, "WORKER_COMMAND", worker)
    async with opened(bench, "hang") as user:
        await user.press("enter")
        await user.until(lambda: hints(user).startswith(" Esc stop"))
        (tmp_path / "die").touch()
        await user.sees("The GPU worker ended (signal 9)", "launch")


@drives
async def test_a_build_is_stopped_and_started_again(bench, tmp_path_factory):
    starts = tmp_path_factory.mktemp("outside") / "starts"
    command = ("sh", "-c", 'echo >> "$0"; sleep 600', str(starts))
    async with opened(bench, command=command, gpu="h100") as user:
        await user.until(lambda: starts.exists() and "Esc stop" in hints(user))
        await user.press("escape")
        await user.until(lambda: not user.app.state.report.activity)
        await user.sees("The build was stopped")
        await user.press("R")
        await user.until(lambda: starts.read_text() == "\n\n")
