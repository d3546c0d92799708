"""Which work the hook blames for a fault."""

import pytest

from cudascope.model.launches.run import Transfer

pytestmark = pytest.mark.xdist_group("hook")  # so that one worker compiles it

# Each script ends in a fault, and has streams 1 and 2.
CASES = {
    "the middle launch": ("launch 1 a; launch 1 b; launch 1 c; finish 1", ["b"]),
    "one in each busy stream": ("launch 1 a; launch 2 b; launch 2 c", ["a", "b"]),
    "a chain of dependent launches": ("launch 1 a; launch 1 b early; launch 1 c", ["a", "b"]),
    "not an idle stream": ("launch 1 a; launch 2 b; finish 1; poll 2", ["b"]),
    "not an idle legacy stream": ("launch 0 a; launch 2 b; finish 0; poll 2", ["b"]),
    "not a stream that was waited for": ("launch 1 a; launch 2 b; sync 1", ["b"]),
    "not a destroyed stream": ("launch 1 a; launch 2 b; finish 1; destroy 1; poll 2", ["b"]),
    "a destroyed stream that still runs": ("launch 1 a; destroy 1; launch 2 b", ["a", "b"]),
    "not work behind an event": ("launch 1 a; record 1 1; wait 2 1; launch 2 b", ["a"]),
    "not work before an event": ("launch 1 a; record 1 1; wait 2 1; launch 2 b; finish 1", ["b"]),
    "not work before an awaited event": (
        "launch 1 a; record 1 1; launch 1 b early; sync-event 1",
        ["b"],
    ),
    "not a launch before a wait": (
        "launch 1 a; record 1 1; launch 2 b; wait 2 1; finish 2; poll 1",
        ["a"],
    ),
    "not work behind the legacy stream": ("stream 3 blocking; launch 0 a; launch 3 b", ["a"]),
    "not work before the legacy stream": (
        "stream 3 blocking; launch 3 a; launch 0 b; finish 3",
        ["b"],
    ),
    "both sides of a copy": ("launch 1 a; copy 1; launch 1 b; launch 1 c", ["a", "b"]),
    "not a refused launch": ("launch 1 a; launch 1 b too-wide; launch 1 c; finish 1", ["c"]),
    "not a refused copy": ("launch 1 a; copy 1 bad; free 1", ["a"]),
    "not a copy whose memory is still there": ("copy 1; launch 2 a", ["a"]),
}


@pytest.mark.parametrize(("script", "suspects"), CASES.values(), ids=CASES)
def test_suspects(play, script, suspects):
    played = play(f"stream 1; stream 2; {script}; fault")
    assert played.suspects == suspects
    assert played.process.fault.code == 700
    assert not played.process.unobserved.work


@pytest.mark.parametrize("kind", ["copy", "memset"])
def test_a_transfer_whose_memory_was_freed_is_the_culprit(play, kind):
    process = play(f"{kind} 0; free 0; fault; sync").process
    assert process.culprit.transfer == Transfer(kind, 4096, after_a_free=True)
    assert process.fault.call == "cuCtxSynchronize"


def test_a_mark_clears_the_kernel_behind_a_memset(play):
    process = play("memset 0; free 0; launch 0 innocent; fault; sync").process
    assert process.culprit.transfer.kind == "memset"


def test_memory_that_is_freed_after_the_fault_makes_no_copy_a_suspect(play):
    assert play("stream 1; copy 1; launch 0 a; fault; sync; free 1").suspects == ["a"]


@pytest.mark.parametrize(
    ("call", "takes_memory"),
    [
        ("access 3", False),  # as when JAX's allocator grows
        ("pool-access 3", False),
        ("free-null", False),
        ("access 0", True),
        ("pool-access 1", True),
    ],
)
def test_only_a_call_that_takes_memory_away_makes_a_copy_a_suspect(play, call, takes_memory):
    process = play(f"stream 1; copy 1; launch 0 a; {call}; fault; sync").process
    assert any(each.transfer for each in process.suspects) == takes_memory


def test_a_reset_does_not_hide_a_fault(play):
    played = play("launch 0 a; fault; reset 0; device 0; launch 0 b; sync")
    assert (played.process.fault.code, played.suspects) == (700, ["a"])


def test_a_program_that_ends_in_a_reset_leaves_no_suspect(play):
    process = play("launch 0 a; launch 0 b; reset 0").process
    assert (process.fault, process.suspects, process.unobserved.ending) == (None, (), False)
