"""However cudascope ends, and whatever it was doing, it leaves nothing behind."""

import shlex
import signal
import subprocess
import sys

import pytest

from tests.replay import recording
from tests.tui.bare_pty import REPLAYED, Pty

STUCK_NVCC = """#!/bin/sh
case $1 in
--version) echo "Cuda compilation tools, release 13.0, V13.0.88" ;;
--list-gpu-code) echo sm_90 ;;
*) sleep 601 & wait ;;
esac
"""
BUILD = ["sh", "-c", "sleep 602 & wait"]
PROGRAM = ["sh", "-c", "sh -c 'sleep 603 & wait' & wait"]
WORKER = f"{sys.executable} -m tests.replay.worker"

ENDINGS = {
    "q": lambda terminal: terminal.type("q"),
    "Ctrl+C": lambda terminal: terminal.type("\x03"),
    "SIGQUIT": lambda terminal: terminal.process.send_signal(signal.SIGQUIT),
    "SIGTERM": lambda terminal: terminal.process.terminate(),
    "hang-up": lambda terminal: terminal.hang_up(),
    "SIGKILL": lambda terminal: terminal.process.kill(),
}


def kernel_is_running(terminal):
    """The spare worker starts once the first has launched."""
    return sum(line.startswith(WORKER) for line in terminal.processes().values()) == 2


def hanging_kernel(folder):
    terminal = Pty(folder, *REPLAYED, "hang")
    yield terminal
    terminal.sees("Enter launches").type("\r").until(lambda: kernel_is_running(terminal))


def named_program(terminal):
    terminal.sees(recording.card()).type("P").sees("Your program")
    return terminal.type(shlex.join(PROGRAM) + "\r").sees("Enter runs it once")


def program(folder):
    terminal = Pty(folder, *REPLAYED)
    yield terminal
    named_program(terminal).type("\r").until(lambda: terminal.runs("sleep 603"))


def tuning(folder):
    terminal = Pty(folder, *REPLAYED)
    yield terminal
    named_program(terminal).type("t").sees("Tune it?").type("\r")
    terminal.until(lambda: terminal.runs("sleep 603"))
    assert list(terminal.scratch.iterdir())


def compile_and_build(folder):
    (folder / "my.cu").write_text("__global__ void k() {}")
    (folder / "nvcc").write_text(STUCK_NVCC)
    (folder / "nvcc").chmod(0o755)
    terminal = Pty(folder, *REPLAYED, "my.cu", "--nvcc", "./nvcc", "--", *BUILD)
    yield terminal
    terminal.sees(recording.card()).until(
        lambda: all(terminal.runs(f"sleep {n}") for n in (601, 602))
    )
    assert list(terminal.scratch.iterdir())


@pytest.mark.parametrize(
    ("work", "ending", "code"),
    [
        (hanging_kernel, "SIGTERM", 143),
        (hanging_kernel, "SIGQUIT", 131),
        (hanging_kernel, "SIGKILL", -9),
        (program, "hang-up", 129),
        (compile_and_build, "SIGKILL", -9),
        (compile_and_build, "Ctrl+C", 0),
        (tuning, "SIGKILL", -9),
        (tuning, "Ctrl+C", 0),
    ],
)
def test_the_ui_ends_cleanly(tmp_path, work, ending, code):
    steps = work(tmp_path)
    with next(steps) as terminal:
        next(steps, None)
        ENDINGS[ending](terminal)
        assert terminal.ends() == code
        assert ending == "SIGKILL" or not list(terminal.scratch.iterdir())
        assert ending in ("SIGKILL", "hang-up") or terminal.restored


@pytest.mark.parametrize(
    ("command", "ending", "number"),
    [
        (["launch", "hang"], "Ctrl+C", signal.SIGINT),
        (["tune", "--", *PROGRAM], "SIGTERM", signal.SIGTERM),
        (["report", "--", *PROGRAM], "hang-up", signal.SIGHUP),
    ],
)
def test_a_command_cleans_up_and_dies_of_its_signal(tmp_path, command, ending, number):
    with Pty(tmp_path, *REPLAYED, *command) as terminal:
        terminal.until(lambda: kernel_is_running(terminal) or terminal.runs("sleep 603"))
        ENDINGS[ending](terminal)
        assert terminal.ends() == -number
        assert not list(terminal.scratch.iterdir())


@pytest.mark.nvcc
@pytest.mark.all_headers
def test_a_real_nvcc_leaves_no_files(tmp_path):
    (tmp_path / "my.cu").write_text("#include <cub/cub.cuh>")
    with Pty(tmp_path, sys.executable, "-m", "cudascope", "report", "my.cu") as terminal:
        terminal.until(
            lambda: any(
                "cc1plus" in line and "my.cu" in line for line in terminal.processes().values()
            )
        )
        terminal.process.terminate()
        assert terminal.ends() == -signal.SIGTERM
        assert not list(terminal.scratch.iterdir())


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_reader_may_leave_early(tmp_path, monkeypatch, form):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    entry = "ptxas info    : Compiling entry function 'k{}' for 'sm_90'\n"
    used = "ptxas info    : Used 8 registers\n"
    (tmp_path / "log").write_text("".join(entry.format(n) + used for n in range(3000)))
    command = [sys.executable, "-m", "cudascope", "report", tmp_path / "log", "--gpu", "h100"]
    with subprocess.Popen(command + form, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as report:
        report.stdout.read(1)
        report.stdout.close()
        assert report.stderr.read() == b""
    assert report.returncode == -signal.SIGPIPE


def test_ctrl_z_gives_back_the_terminal_and_the_gpu(tmp_path):
    shell = ["bash", "--norc", "--noediting", "-i"]
    with Pty(tmp_path, *shell, PS1="ready> ", HISTFILE="") as terminal:
        terminal.sees("ready> ").type(shlex.join([*REPLAYED, "hang"]) + "\n")
        terminal.sees("Enter launches").type("\r").until(lambda: kernel_is_running(terminal))
        terminal.type("\x1a").sees("ready> ")
        assert terminal.restored
        assert not terminal.runs(WORKER)
        # In the background it stops itself again, which ends the wait.
        terminal.type("bg; wait %1; fg\n").sees("Enter launches").type("?").sees("Keys")
        terminal.type("\x1a").sees("ready> ").type("kill %1\n")
        terminal.until(lambda: len(terminal.processes()) == 1)
        assert terminal.restored
        assert b"Traceback" not in terminal.written
