import pytest
from msgspec.structs import replace

from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.launches.limit_use import LimitUse
from cudascope.model.launches.limits import LIMITS, LimitReading
from cudascope.render.limits import LimitsPanel, current_value

HEAP = LimitUse(granted=8 << 20)
READINGS = {"stack": LimitReading(default=2048, granted=4096)}


def panel(asked, applied):
    return LimitsPanel(find_gpu("h100"), {"stack": asked}, READINGS, {"stack": applied})


def test_a_limit_is_what_was_asked_else_the_drivers_default_else_the_usual_one():
    assert current_value("stack", {"stack": 64}, READINGS) == 64
    assert current_value("stack", {}, READINGS) == 2048
    assert current_value("stack", {}, {}) == LIMITS["stack"].usual_default


def test_the_drivers_answer_is_shown_only_until_the_limit_is_edited():
    assert "the driver granted 4 KiB" in panel(4090, applied=4090).about("stack").plain
    assert panel(8192, applied=4090).about("stack").plain == LIMITS["stack"].about


def test_only_the_chosen_limit_has_the_cursor():
    lines = panel(4096, applied=4096).rows(["stack", "heap"], "heap").plain.splitlines()
    assert [(line.split()[0], "◂" in line) for line in lines] == [("stack", False), ("heap", True)]


def line_for(key, use, *, is_old=False):
    drawn = LimitsPanel(find_gpu("h100"), {}, {}, None, {key: use}, is_old).rows([key], None)
    return " ".join(drawn.plain.split())


@pytest.mark.parametrize(
    ("key", "use", "expected"),
    [
        ("heap", None, "heap 8 MiB unknown"),
        ("heap", HEAP, "heap 8 MiB ·········· none"),
        ("heap", replace(HEAP, need=4 << 20, calls=9), "heap 8 MiB ━━━━━····· at most 4 MiB"),
        ("heap", replace(HEAP, calls=9), "heap 8 MiB 9 mallocs, none failed"),
        ("heap", replace(HEAP, ran_out=True, lost=3), "heap 8 MiB ━━━━━━━━━━ 3 mallocs failed"),
        ("heap", replace(HEAP, ran_out=True), "heap 8 MiB ━━━━━━━━━━ ran out"),
        (
            "pending",
            LimitUse(granted=2048, need=9000, calls=9000),
            "pending 2,048 9,000 grids, none dropped",
        ),
        (
            "stack",
            LimitUse(granted=1024, ran_out=True, need=904, bound="over"),
            "stack 1 KiB ━━━━━━━━━━ needs over 904 B",
        ),
        (
            "stack",
            LimitUse(granted=8192, need=4096, bound="exactly"),
            "stack 1 KiB ━━━━━····· 4 KiB (limit 8 KiB)",
        ),
    ],
)
def test_a_limit_shows_what_the_last_run_used_or_lost(key, use, expected):
    assert line_for(key, use) == expected


def test_an_old_use_has_no_gauge():
    use = replace(HEAP, need=4 << 20, calls=9)
    assert line_for("heap", use, is_old=True) == "heap 8 MiB old at most 4 MiB"
