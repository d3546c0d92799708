"""Nothing grows during a long sitting in one TUI, or a long run of a program."""

import os
import random
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from cudascope.actions.devices import read_usage
from tests.gpu.test_programs import PROGRAMS
from tests.tui.driving import drives, opened

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif("SOAK" not in os.environ, reason="set SOAK; it needs the GPU to itself"),
]

FAULTS = {
    "recursion": "Stack overflow",
    "bad-address": "cudaErrorIllegalAddress (700)",
    "assert": "cudaErrorAssert (710)",
    "hang": "was still running after",
}
OTHERS = {
    "saxpy": "Passed",
    "registers": "cudaErrorLaunchOutOfResources (701)",
    "shared": "cudaErrorInvalidValue (1)",
    "grid": "cudaErrorInvalidValue (1)",
    "cooperative": "cudaErrorCooperativeLaunchTooLarge (720)",
    "pending": "child launches were dropped",
}


def holdings(gpu):
    children = [
        pid
        for file in Path("/proc/self/task").glob("*/children")
        for pid in file.read_text().split()
    ]
    return {
        "processes": len(children),
        "descriptors": len(list(Path("/proc/self/fd").iterdir())),
        "threads": len(list(Path("/proc/self/task").iterdir())),
        "host MiB": int(Path("/proc/self/statm").read_text().split()[1]) >> 8,
        "GPU MiB": read_usage(gpu).memory_used >> 20,
    }


@drives
async def test_300_mixed_launches(bench):
    draw = random.Random(6)
    names = [*FAULTS] * 25 + [draw.choice([*OTHERS]) for _ in range(200)]
    draw.shuffle(names)
    async with opened(bench) as user:
        state = user.app.state
        state.launches["hang"] = replace(state.launches["hang"], timeout=0.1)

        async def launch(name):
            last = state.last_run
            state.choose(name)
            await user.press("enter")
            await user.until(lambda: state.last_run not in (None, last))
            await user.sees((FAULTS | OTHERS)[name], "launch")

        async def at_rest():
            await launch("saxpy")
            time.sleep(1)
            return holdings(state.gpu)

        await user.built()
        for name in FAULTS | OTHERS:
            await launch(name)
        before = await at_rest()
        for name in names:
            await launch(name)
        after = await at_rest()
    print(before, after)
    # Python's allocator keeps some of what it is given, and the history keeps 200 runs.
    slack = {"host MiB": 25, "threads": 2}
    assert all(after[key] <= before[key] + slack.get(key, 0) for key in before), (before, after)


@pytest.mark.nvcc
def test_ten_million_launches_and_a_million_allocations(cli, tmp_path):
    source, program = PROGRAMS / "long_run.cu", tmp_path / "long_run"
    subprocess.run(["nvcc", "-arch=native", "-g", source, "-o", program], check=True)
    done = cli("run", "--json", "--", program)
    held = [int(line.split()[0]) for line in done.err.splitlines() if line.endswith("MiB held")]
    print(held)
    assert done.json["ok"] and done.json["processes"][0]["launches"] == 10_000_000
    assert len(held) == 10 and 0 < max(held) < held[0] + 16
