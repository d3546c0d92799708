"""Whether it got faster: the table's times, and History's comparison."""

import shutil
from pathlib import Path

import pytest

from cudascope.actions.program import run
from cudascope.readers.binaries.captures import read_capture
from cudascope.tui import captures
from tests.timed_runs import run_of, symbol_of, timed
from tests.tui.driving import drives, opened
from tests.tui.test_captures import STORED
from tests.tui.test_edit_build_run import BUILD, types
from tests.tui.test_following_builds import entry


@pytest.fixture
def runs(tmp_path, monkeypatch, replayed_gpu):
    """The program gives these runs, one each time."""
    monkeypatch.chdir(tmp_path)
    queue = []
    monkeypatch.setattr(run, "run_once", lambda *_: queue.pop(0))
    return queue


async def run_again(user):
    count = len(user.app.state.history)
    await user.press("4", "enter")
    await user.until(lambda: len(user.app.state.history) > count)


@drives
async def test_a_time_is_old_during_a_rebuild_and_then_compared(bench, runs, tmp_path_factory):
    gate, log = tmp_path_factory.mktemp("outside") / "gate", Path("log.txt")
    gate.mkdir()
    log.write_text(entry(symbol_of("blur"), 62) + entry(symbol_of("sum"), 32))
    runs.append(run_of(timed("blur", 50, launches=3, registers=62), timed("sum", 50)))
    runs.append(run_of(timed("blur", 950, launches=3), timed("sum", 52)))
    async with opened(bench, command=("sh", "-c", BUILD, str(gate))) as user:
        await user.built()
        await types(user, "P", "./app")
        await run_again(user)
        await user.sees("blur 3 50.0 us 75%", "kernels")
        gate.rmdir()
        log.write_text(entry(symbol_of("blur"), 32) + entry(symbol_of("sum"), 32))
        await user.press("R")
        await user.sees("blur 50.0 us old 75%", "kernels")
        assert user.app.state.building
        gate.mkdir()
        await run_again(user)
        await user.sees("blur 3 950 us ▲19x 98%", "kernels")
        assert user.reads("sum 1 52.0 us 2%", "kernels") and user.reads("32 ▼30", "kernels")
        assert user.reads("The kernels took 2.9 ms, 15x slower than before (200 us).", "launch")
        assert user.screen().count("19x slower") == 1
        await user.pilot.resize_terminal(80, 24)
        await user.sees("blur: 950 us per launch, 19x slower than before (50.0 us).", "launch")


@drives
async def test_a_capture_keeps_the_programs_rows_and_an_edit_ages_them(bench, runs, monkeypatch):
    monkeypatch.setattr(
        captures, "take_capture", lambda *given: shutil.copy(STORED, given[-1].path)
    )
    runs.append(run_of(timed("scale", 50, symbol=read_capture(STORED).symbol), timed("sum", 10)))
    async with opened(bench) as user:
        await types(user, "P", "python app.py")
        await run_again(user)
        await user.sees("scale 1 50.0 us 83%", "kernels")
        await user.press("2", "C")
        await user.sees("48 changed", "launch")
        assert user.reads("python app.py ✓ · captured scale, launch 1")
        assert user.reads("sum 1 10.0 us", "kernels") and not user.reads("saxpy")
        user.app.state.note_edit()
        await user.sees("scale 50.0 us old", "kernels")
        assert user.app.state.launch.capture


@drives
async def test_history_compares_a_run_with_the_one_before_or_the_marked_one(bench, runs):
    runs += [run_of(timed("blur", us)) for us in (400, 200, 100)]
    async with opened(bench) as user:
        await types(user, "P", "./app")
        for _ in range(3):
            await run_again(user)
        await user.press("r")
        await user.sees("100 us ▼2.0x", "launch")
        await user.press("c")
        await user.sees("blur 200 us 100 us ▼2.0x")
        await user.press("escape", "end", "c")
        await user.sees("Space marks a run.")
        await user.press("space", "home", "c")
        await user.sees("blur 400 us 100 us ▼4.0x")


@drives
async def test_a_build_that_prints_nothing_gets_its_tick_and_a_log_gets_none(bench, runs):
    async with opened(bench, command=("true",)) as user:
        await user.sees("true ✓")
    Path("log.txt").write_text(entry(symbol_of("blur"), 62))
    async with opened(bench, "log.txt") as user:
        await user.built()
        await user.sees("blur", "kernels")
        assert not user.reads("log.txt ✓")
