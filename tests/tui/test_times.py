"""Whether it got faster: the table's times, and History's comparison."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from cudascope.actions.program import run
from cudascope.actions.program.kernels import (
    compared_with,
    from_older_code,
    launched_kernels,
    with_launched,
)
from cudascope.gpu import client
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.job import Outcome, Timing
from cudascope.model.launches.limits import LimitReading
from cudascope.readers.binaries.captures import read_capture
from cudascope.tui import captures
from tests.timed_runs import DEFAULTS, run_of, symbol_of, timed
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
        await user.sees("python app.py ✓ · captured scale, launch 1")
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


HEAP_OF_4_MIB = Counters(mallocs=9, malloc_bytes=4 << 20, most_allocated=4 << 20)


def rows_of(*kernels):
    return launched_kernels(run_of(*kernels).processes)


@drives
async def test_a_failed_run_is_neither_faster_nor_the_run_before(bench, runs):
    whole = run_of(timed("blur", 100, launches=1000))
    runs += [whole, replace(run_of(timed("blur", 40, launches=50)), return_code=1), whole]
    async with opened(bench) as user:
        await types(user, "P", "./app")
        await run_again(user)
        await run_again(user)
        await user.sees("blur 50 40.0 us 100%", "kernels")
        await run_again(user)
        await user.sees("took 100 ms, about the same as before (100 ms)", "launch")
        await user.press("r")
        await user.sees("exit code 1", "launch")
        assert not {"▲", "▼"} & set(user.screen("launch"))
        await user.press("space", "down", "c")
        await user.sees("the totals can't be compared")


@drives
async def test_gauges_are_old_after_a_failed_build_or_another_command(bench, runs):
    log = Path("log.txt")
    log.write_text(entry(symbol_of("blur"), 32))
    runs += [run_of(timed("blur", 100), counters=HEAP_OF_4_MIB)] * 3
    async with opened(bench, command=("sh", "-c", "cat log.txt; ! grep -q error log.txt")) as user:
        state = user.app.state
        await user.built()
        await types(user, "P", "./app 10")
        await run_again(user)
        assert not state.last_run_is_old
        await types(user, "P", "./app 9999")
        await user.sees("old", "limits")
        log.write_text('k.cu(3): error: expected a ";"')
        await user.press("R")
        await user.until(lambda: state.report.failed and not state.building)
        await run_again(user)
        await user.sees("100 us old", "kernels")
        await user.sees("old", "limits")


@drives
async def test_replays_are_compared_by_their_spread_and_only_on_equal_arguments(
    bench, runs, monkeypatch
):
    limits = {key: LimitReading(value, value, 0) for key, value in DEFAULTS.items()}

    async def replay_takes(ms):
        timing = Timing(ms, ms * 0.995, ms * 1.005, 30, (), ())
        outcome = Outcome(kernel_ms=ms, limits=limits, timing=timing)
        monkeypatch.setattr(client.Worker, "run", lambda *_: outcome)
        user.app.state.update(tab="launch")
        await run_again(user)
        await user.press("r")

    async with opened(bench, STORED) as user:
        await user.sees("Enter replays it")
        await replay_takes(1.0)
        await replay_takes(0.92)
        await user.sees("920 us ▼1.1x", "launch")
        user.app.state.set_launch(user.app.state.launch.with_argument("image.width", "8"))
        await replay_takes(0.2)
        await user.sees("200 us", "launch")
        assert user.screen("launch").count("▼") == 1
        await user.press("space", "down", "c")
        await user.sees("image.width=8")


def test_a_share_counts_the_launches_that_were_not_timed():
    big = replace(timed("big", 100, launches=10), launches=970)
    assert [each.use.share for each in rows_of(big, timed("small", 100, launches=30))] == [
        pytest.approx(0.97),
        pytest.approx(0.03),
    ]


def test_a_new_variant_is_not_compared_with_a_namesake_that_still_runs():
    old, variant = timed("blur", 100), timed("blur", 900, registers=64)
    new, same = compared_with(rows_of(variant, old), rows_of(old))
    assert (new.use.before, same.use.before.registers) == (None, 32)


def test_old_times_stay_with_their_own_namesake():
    heavy, light = timed("blur", 900, registers=64), timed("blur", 100)
    rebuilt = [light.kernel, replace(heavy.kernel, registers=72)]
    rows = with_launched(rebuilt, from_older_code(rows_of(heavy, light), rebuilt))
    assert [(row.registers, row.use.launch_ms) for row in rows] == [(32, 0.1), (72, 0.9)]


def test_old_times_keep_their_order():
    old = from_older_code(rows_of(timed("sum", 10, launches=3), timed("blur", 900)), [])
    assert [each.use.all_launches_ms for each in old] == pytest.approx([0.03, 0.9])
