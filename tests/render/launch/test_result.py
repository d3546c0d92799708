from cudascope.model.launches.job import Output
from cudascope.render.launch.result import render_output, sharing_warning
from cudascope.render.times import duration


def test_a_duration_keeps_about_three_digits():
    shown = [duration(each) for each in (0.00412, 0.0477, 1234.5)]
    assert shown == ["4.12 us", "47.7 us", "1,234.50 ms"]


def test_long_output_is_cut_and_counted():
    assert render_output(Output("one", 0)).plain == "Output, 1 line:\none"
    lines = render_output(Output("x\n" * 9, 5000)).plain.splitlines()
    assert lines == ["Output, 5,000 lines:", *"xxxxxx", "…"]


def test_only_known_neighbours_are_warned_of():
    assert sharing_warning(None) == sharing_warning(0) == []
    assert sharing_warning(2)[0].plain.startswith("2 other processes were using this GPU")
