import pytest

from cudascope.actions.kernel.verdict import assess
from cudascope.model.kernels.kernel import Callee, Diagnostic, Kernel
from cudascope.model.launches.shape import Shape
from cudascope.render.kernel.columns import COLUMNS, render_diagnostics
from cudascope.render.kernel.layout import Layout
from tests.render.drawing import lines_of


@pytest.mark.parametrize(
    ("width", "titles"),
    [
        (80, "regs stack spill shared cmem bar max occ limit"),
        (120, "registers stack spills shared constant barriers max block occupancy limited by"),
    ],
)
def test_titles_are_spelled_out_as_room_allows(width, titles):
    layout = Layout(width, show_arch=True)
    layout.spell_out_titles(longest_name=19)
    assert layout.heading().plain.split() == ["kernel", "arch", *titles.split()]
    assert layout.heading().cell_len == width


@pytest.mark.parametrize(
    ("figures", "shown"),
    [
        ({}, "?"),
        ({"stack_frame": 16, "cumulative_stack": 48}, "48"),
        ({"stack_frame": 16, "stack_undetermined": True}, "16+?"),
        ({"stack_frame": 10500, "stack_undetermined": True}, "10K+?"),
        ({"stack_frame": 16, "callees": (Callee("walk", 120, recursive=True),)}, "120×n"),
    ],
)
def test_the_stack_cell_says_how_much_is_known(figures, shown):
    (stack,) = (column for column in COLUMNS if column.key == "stack")
    assert stack.cell(assess(Kernel("k", "sm_90", 32, **figures), None, Shape()))[0] == shown


def test_errors_come_first_and_the_rest_are_counted():
    messages = [
        Diagnostic("info", "i"),
        Diagnostic("warning", "w"),
        Diagnostic("error", "e", "why"),
    ]
    *shown, rest = lines_of(render_diagnostics(messages, most=2))
    assert shown == ["e", "why", "w"]
    assert rest.startswith("and 1 more")
