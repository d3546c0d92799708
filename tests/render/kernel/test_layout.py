import pytest
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import report_row
from cudascope.model.launches.shape import OpenShape
from cudascope.render.kernel.columns import TIME
from cudascope.render.kernel.launched import fill_line, fit_title
from cudascope.render.kernel.layout import Layout
from cudascope.render.times import speed_mark
from tests.timed_runs import launched, timed


def row_of(kernel, before=()):
    return report_row(*launched(kernel, before=before), None, OpenShape(), None)


@pytest.mark.parametrize("width", [60, 75, 95, 115, 195])
def test_a_column_that_changed_is_dropped_last(width):
    row = row_of(timed("blur", 950, spill_stores=424), before=[timed("blur", 50)])
    row = replace(row, growth={"registers": -30, "spill_stores": 424})
    layout = Layout(width, show_arch=False, changed={TIME, *row.growth}, launched=True)
    line = layout.line(row).plain
    assert len(line) <= width
    for change in ("950 us ▲19x", "32 ▼30", "424 ▲424"):
        assert change in line


def test_the_same_column_goes_if_it_did_not_change():
    keys = [each.key for each in Layout(60, show_arch=False, launched=True).columns]
    assert "spills" not in keys and "per_launch" in keys


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (40, "transform_reduce at main.cu:48"),
        (24, "transform… at main.cu:48"),
        (16, "transform_re…:48"),
    ],
)
def test_a_shortened_title_keeps_its_line(width, expected):
    assert fit_title("transform_reduce at main.cu:48", width) == expected


@pytest.mark.parametrize(
    ("slowdown", "mark"),
    [(None, ""), (1.26, "▲1.3x"), (19.4, "▲19x"), (0.5, "▼2.0x"), (4e3, "▲4Kx")],
)
def test_a_mark_gives_the_factor(slowdown, mark):
    assert speed_mark(slowdown)[0] == mark


@pytest.mark.parametrize(
    ("grid", "block", "occupancy", "fills", "why"),
    [
        (1, 16, "50%", "<1%", "1 block for 132 SMs."),
        (528, 256, "100%", "50%", "528 blocks, of the 1,056 that fit at once."),
        (4096, 256, "100%", "100%", "4,096 blocks, in 4 waves of up to 1,056."),
        (9000, 32, "50%", "100%", "9,000 blocks, in 3 waves of up to 4,224."),
    ],
)
def test_the_grids_fill_is_beside_the_occupancy(grid, block, occupancy, fills, why):
    row = row_of(timed("blur", 50, grid=grid, block=block))
    assert Layout(115, show_arch=False, launched=True).line(row).plain.split()[-2:] == [
        occupancy,
        fills,
    ]
    assert fill_line(row.launched_fill).plain == f"The grid fills {fills} of the GPU: {why}"


@pytest.mark.parametrize("width", range(70, 90))
def test_short_names_leave_room_for_their_title(width):
    layout = Layout(width, show_arch=False)
    layout.make_room_for_titles(longest_name=1)
    layout.spell_out_titles(longest_name=1)
    assert layout.heading().plain.split()[0] == "kernel"
