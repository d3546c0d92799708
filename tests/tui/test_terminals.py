"""What reaches a real terminal, and what it may send."""

import base64
import re
import signal
import sys

import pytest

from tests.replay import recording
from tests.tui.bare_pty import REPLAYED, Pty

LOG = """ptxas info    : Compiling entry function 'größe' for 'sm_90'
ptxas info    : Used 8 registers
"""


def styles(terminal):
    return {
        n for codes in re.findall(rb"\x1b\[([\d;]+)m", terminal.written) for n in codes.split(b";")
    }


@pytest.mark.parametrize(
    "environment",
    [
        {"LC_ALL": "C", "NO_COLOR": "1"},
        {"LC_ALL": None, "LC_CTYPE": None, "LANG": "de_DE.ISO-8859-1", "TERM": "xterm"},
    ],
)
def test_a_plain_terminal_gets_ascii_and_its_own_colours(tmp_path, environment):
    (tmp_path / "log").write_text(LOG)
    with Pty(tmp_path, *REPLAYED, "log", size=(80, 24), COLUMNS="80", **environment) as terminal:
        terminal.sees("gr??e")
        for key, heading in (("i", "Occupancy by block"), ("?", "Keys")):
            terminal.type(key).sees(heading).type("q").sees("? help")
        terminal.type(b"/\xe9\xff").sees("No kernel matches")  # not UTF-8
        for size in ((1, 1), (20, 5), (200, 60)):
            terminal.resize(*size)
            terminal.read(0.1)
        terminal.sees("reserves")
        terminal.process.send_signal(signal.SIGCONT)  # as when Slurm resumes a job
        assert terminal.type("\x03").ends() == 0
        assert terminal.restored
    assert terminal.written.isascii()
    colours = {n for n in map(int, styles(terminal)) if n >= 30} - {39, 49}
    # 38 and 48 begin a fixed colour, and a background or white would fight a light theme.
    assert colours <= (set() if "NO_COLOR" in environment else {*range(31, 37), 90})
    assert colours or "NO_COLOR" in environment


def test_idle_it_writes_nothing(tmp_path):
    (tmp_path / "my.cu").write_text("__global__ void ours(float* out) { *out = 1; }\n")
    with Pty(tmp_path, *REPLAYED, "my.cu", "--", "true") as terminal:
        terminal.sees("Enter launches").sees(f"{recording.gibibytes()} GiB")
        # For longer than the device pane waits between readings.
        terminal.until(lambda: not any(terminal.read(0.25) for _ in range(10)))
        (tmp_path / "my.cu").write_text("__global__ void renamed(float* out) { *out = 1; }\n")
        terminal.sees("renamed")


def test_a_copy_reaches_the_clipboard_and_can_be_printed_unbroken(tmp_path):
    (tmp_path / "log").write_text(LOG)
    line = "cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 4096);"
    with Pty(tmp_path, *REPLAYED, "log", "--pending", "4096", size=(50, 24)) as terminal:
        terminal.sees(recording.card()).type("y").sees("Sent to the clipboard")
        sent = re.search(rb"\x1b\]52;c;(.*?)\a", terminal.written)[1]
        assert line in base64.b64decode(sent).decode()
        terminal.type("p").sees(line).sees("Enter to go back")
        assert terminal.restored
        terminal.type("\n").sees("Sent to the clipboard")


def test_keys_that_arrive_in_one_burst_go_where_they_were_meant(tmp_path):
    with Pty(tmp_path, *REPLAYED, size=(80, 24)) as terminal:
        terminal.sees(recording.card()).type("2/qq\x7f\x7f\r" + "xrecursion\r" + "3=14k\r" + "\r")
        terminal.sees("Passed")


def test_a_command_in_a_finding_stays_on_one_line(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert (
        "nvidia-smi --query-gpu=name,compute_cap,driver_version --format=csv\n"
        in cli("explain", 209).out
    )


def test_a_dumb_terminal_gets_the_report_once(tmp_path):
    (tmp_path / "log").write_text(LOG)
    with Pty(tmp_path, sys.executable, "-m", "cudascope", "log", TERM="dumb") as terminal:
        assert terminal.sees("srun --pty").sees("größe").ends() == 0
    assert b"\x1b" not in terminal.written
