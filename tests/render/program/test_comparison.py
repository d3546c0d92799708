from cudascope.render.program.comparison import render_comparison
from tests.render.drawing import lines_of
from tests.timed_runs import launched, timed


def test_two_runs_are_compared_kernel_by_kernel_the_largest_change_first():
    earlier = launched(timed("steady", 30), timed("blur", 50, registers=62), timed("gone", 20))
    later = launched(timed("steady", 31), timed("blur", 950, block=128), timed("added", 19))
    assert lines_of(render_comparison(earlier, later)) == [
        "The kernels took 1.0 ms, 10x slower than before (100 us).",
        "kernel before after what else changed",
        "blur 50.0 us 950 us ▲19x registers 62 → 32, block 256 → 128",
        "gone 20.0 us not run",
        "added not run 19.0 us",
        "steady 30.0 us 31.0 us",
        "Times are per launch.",
    ]


def test_totals_are_not_compared_if_a_time_is_missing():
    lines = lines_of(render_comparison(launched(timed("blur", None)), launched(timed("blur", 50))))
    assert lines[0].endswith("so the totals can't be compared.")
    assert lines[2] == "blur ? 50.0 us"
