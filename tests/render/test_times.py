import pytest

from cudascope.render.times import short_time


@pytest.mark.parametrize(
    ("ms", "shown"),
    [(0.0049, "4.9 us"), (0.926, "926 us"), (0.9996, "1.0 ms"), (999.7, "1.0 s"), (2e6, "2000 s")],
)
def test_a_time_takes_the_next_unit_before_it_rounds_to_a_thousand(ms, shown):
    assert short_time(ms) == shown
