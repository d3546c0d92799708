import pytest

from cudascope.actions.program.kernels import compared_with, from_older_code, last_timed
from cudascope.model.kernels.speed import slowdown_of, total_ms, total_slowdown
from tests.timed_runs import launched, timed


@pytest.mark.parametrize(
    ("then", "now", "launches", "expected"),
    [
        (50, 950, 1, 19),
        (100, 50, 1, 0.5),
        (1000, 1090, 100, None),
        (1000, 1150, 100, 1.15),
        (3, 4.5, 1, None),  # one short launch jitters by that much
        (3, 4.5, 100, 1.5),
        (None, 50, 1, None),
        (50, None, 1, None),
    ],
)
def test_only_a_change_beyond_the_noise_counts(then, now, launches, expected):
    before = [timed("blur", then, launches=launches)]
    (kernel,) = launched(timed("blur", now, launches=launches), before=before)
    assert slowdown_of(kernel) == (expected and pytest.approx(expected))


def test_more_launches_are_not_a_slower_kernel():
    (kernel,) = launched(timed("blur", 50, launches=40), before=[timed("blur", 50, launches=4)])
    assert slowdown_of(kernel) is None


def test_an_old_time_is_kept_without_its_change():
    rows = launched(timed("blur", 950), before=[timed("blur", 50)])
    (old,) = from_older_code(rows, [])
    assert (old.use.is_old, old.use.launch_ms, slowdown_of(old)) == (True, 0.95, None)


def test_a_run_that_timed_nothing_is_passed_over():
    faulted = launched(timed("blur", None), before=[timed("blur", 50)])
    (kernel,) = compared_with(launched(timed("blur", 100)), last_timed(faulted))
    assert slowdown_of(kernel) == pytest.approx(2)
    assert kernel.use.before.use.before is None


def test_a_total_needs_every_launchs_time():
    whole = launched(timed("blur", 100, launches=3), timed("sum", 100))
    partial = launched(timed("blur", 100), timed("sum", None))
    assert [each.use.share for each in whole] == pytest.approx([0.75, 0.25])
    assert (total_ms(whole), total_ms(partial)) == (pytest.approx(0.4), None)
    assert total_slowdown(whole, launched(timed("blur", 100))) == pytest.approx(4)
    assert total_slowdown(whole, partial) is None
