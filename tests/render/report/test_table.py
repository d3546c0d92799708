from cudascope.model.kernels.kernel import Kernel
from cudascope.render.kernel.layout import Layout
from cudascope.render.report.table import render_footer, table_lines
from tests.render.drawing import lines_of
from tests.render.report.reviews import reviewed


def test_the_quick_table_equals_the_screens():
    kernels = [Kernel(f"k{'x' * 9 * n}", "sm_90", 30 * (n % 4), 0, None, n % 3) for n in range(12)]
    result = reviewed(kernels, [Kernel("k", "sm_90", 9)])
    layout = Layout(90, show_arch=True, changed=["registers"], longest_name=90)
    expected = [layout.heading(), *map(layout.line, result.rows)]
    assert list(table_lines(result, 90, str)) == list(map(str, expected))


def test_the_footer_lists_the_changes_and_ends_with_the_gate():
    before = [Kernel("k", "sm_90", 32, spill_stores=0, spill_loads=0), Kernel("old", "sm_90", 8)]
    after = [Kernel("k", "sm_90", 40, spill_stores=16, spill_loads=16)]
    *_, counts, changed, gone, gate, violation = lines_of(
        render_footer(reviewed(after, before)), 200
    )
    assert counts == "Against the baseline: 1 changed, 1 gone."
    assert changed.startswith("k (sm_90): registers 32 → 40")
    assert gone == "old (sm_90): gone"
    assert gate == "✗ The gate (spills) failed: 1 violation."
    assert violation.startswith("spills: k (sm_90)")


def test_overloads_show_their_parameters():
    symbols = "_Z5scalePKfPfif", "_Z5scalePKdPdid", "_Z4fillPf"
    _, *lines = table_lines(reviewed([Kernel(each, "sm_90", 8) for each in symbols], []), 140, str)
    assert sorted(line[2:].partition(" new")[0] for line in lines) == [
        "fill",
        "scale(double const*, double*, int, double)",
        "scale(float const*, float*, int, float)",
    ]
