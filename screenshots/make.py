"""Drives the real app on a real GPU, and saves its screens beside this file.

Run it from the repository's root: python -m screenshots.make [SCENE]...
It needs CMake, ninja, nvcc and PyTorch.
"""

import asyncio
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from cudascope.actions.workbench import Workbench
from tests.tui.driving import opened
from tests.tui.test_edit_build_run import MORE_REGISTERS, configured_project, types

HERE = Path(__file__).absolute().parent
PROGRAMS = HERE.parent / "tests/programs"
SLOWER = "TAPS = 24", "TAPS = 48"  # it still launches with 1,024 threads


async def save(user, name):
    await user.pilot.pause(0.5)
    (HERE / f"{name}.svg").write_text(user.app.export_screenshot(title="cudascope"), "utf-8")


async def run(user, program):
    await types(user, "P", program)
    await user.press("enter")


async def loop(bench):
    with chdir(configured_project(Path("smoothing").absolute())):
        async with opened(bench, size=(100, 24)) as user:
            await save(user, "start")
            await user.pilot.resize_terminal(120, 40)
            await user.press("enter")
            await run(user, "build/smooth")
            await user.sees("build/smooth ✓")
            await user.press("A")
            kernels = Path("kernels.cuh")
            original = kernels.read_text()
            kernels.write_text(original.replace(*SLOWER))
            await user.until(lambda: len(user.app.state.history) == 2)
            await user.press("2")
            await save(user, "times")
            await user.press("4")
            kernels.write_text(original.replace(*MORE_REGISTERS))
            await user.sees("build/smooth ✗ 701")
            await save(user, "edit-build-run")
            await user.press("w")
            await user.sees("✓ same")
            await save(user, "sweep")


async def culprit(bench):
    shutil.copy(PROGRAMS / "framework_faults.py", ".")
    async with opened(bench) as user:
        await run(user, "python3 framework_faults.py embedding")
        await user.sees("launched at framework_faults.py")
        await save(user, "culprit")


async def program(bench):
    shutil.copy(PROGRAMS / "child_per_thread.cu", ".")
    async with opened(bench, "child_per_thread.cu") as user:
        await run(user, "child_per_thread.cu")
        await user.sees("child launches were dropped")
        await save(user, "program")


async def replay(bench):
    source = Path(shutil.copy(PROGRAMS / "captured.cu", "."))
    build = "nvcc", "-arch=native", source.name, "-o", "program"
    async with opened(bench, command=build, size=(120, 32)) as user:
        await user.built()
        await run(user, "./program plain")
        await user.sees("./program plain ✓")
        await user.press("2", "slash")
        await user.enters("twice(")
        await user.press("C")
        await user.sees("Enter replays it")
        await user.press("enter")
        await user.sees("✓ Same output")
        source.write_text(source.read_text().replace("2 * in[i] +", "in[i] + in[i] +"))
        await user.sees("the captured launch")
        await user.built()
        await save(user, "replay")


async def examples(bench):
    async with opened(bench, "recursion") as user:
        await user.built()
        await user.press("enter")
        await user.sees("Set the stack to")
        await save(user, "stack-overflow")


SCENES = {each.__name__: each for each in (loop, culprit, program, replay, examples)}

for name in sys.argv[1:] or SCENES:
    with TemporaryDirectory(prefix="") as folder, chdir(folder), Workbench() as opened_bench:
        asyncio.run(SCENES[name](opened_bench))
