"""Graph captures. The fake driver ends the program at a mark or a query that would spoil one."""

import pytest

from tests.fake_driver.scripted.build import RECAPTURE

pytestmark = pytest.mark.xdist_group("hook")  # so that one worker compiles it

UNKNOWN_TO_CUPTI = "cuStreamBeginCaptureOfALaterDriver"
# Stream 1 is idle only if the hook is querying again.
THEN_A_FAULT = "finish 1; launch 2 last; poll 2; fault"


@pytest.mark.parametrize("begin", ["cuStreamBeginCapture_v2", RECAPTURE, UNKNOWN_TO_CUPTI])
def test_nothing_is_marked_or_queried_in_a_capture(play, begin):
    played = play(f"""
        stream 1; stream 2; launch 1 before; launch 2 beside
        capture 1 {begin}; launch 1 a; memset 1; launch 1 b; sleep 30; end-capture 1
        graph 1; finish 1; finish 2; poll 1; fault
    """)
    assert played.queued(1) == "before mark graph"
    assert played.suspects == ["a", "b"]
    assert all(each.in_graph for each in played.process.suspects)
    assert played.process.launches == 3


@pytest.mark.parametrize(
    "capture",
    [
        f"capture 3 {RECAPTURE}; abandon-capture 3; end-capture 3",
        f"capture 3 {RECAPTURE}; abandon-capture 3; destroy 3",
        "capture 3; capture 3; end-capture 3",
        "end-capture 3",
    ],
)
def test_queries_go_on_after_a_capture_that_failed(play, capture):
    played = play(f"stream 1; stream 2; stream 3; {capture}; launch 1 a; {THEN_A_FAULT}")
    assert played.suspects == ["last"]
