import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudascope.actions.explain import NoneFoundError, explain
from cudascope.diagnosis.errors.codes import all_errors
from cudascope.diagnosis.pasted.patterns import MARGIN
from cudascope.diagnosis.pasted.scanner import MOST_COUNTED, TextScanner
from tests.diagnosis.pasted.texts import (
    HANDLED,
    ONLY_A_GUESS,
    WITH_A_CAUSE,
    WITH_A_CODE,
    WITH_NONE,
    noise,
)

NOISE = noise(MOST_COUNTED + 100)
alone_and_buried = pytest.mark.parametrize("around", ["", NOISE], ids=["alone", "buried"])


@pytest.fixture
def small_pieces(monkeypatch):
    """Puts what follows NOISE in a later piece of the text, as in a log four times as long."""
    piece = 16 * MARGIN
    assert len(NOISE) > piece
    monkeypatch.setattr("cudascope.actions.explain._PIECE", piece)


def codes(text):
    return [error.code for error in explain(text).errors]


def roles(text):
    return [(each.error and each.error.code, each.role) for each in explain(text).occurrences]


@alone_and_buried
@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("form", WITH_A_CODE)
def test_each_form_gives_its_code_and_no_other(form, around):
    text, code = WITH_A_CODE[form]
    assert codes(f"{around}{text}\n{around}") == [code]


@alone_and_buried
@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("form", WITH_A_CAUSE)
def test_each_form_with_no_code_gives_its_cause(form, around):
    text, cause, words = WITH_A_CAUSE[form]
    explanation = explain(f"{around}{text}\n{around}")
    assert explanation.errors == []
    assert explanation.findings[0].cause == cause
    assert words in str(explanation.findings[0])


@alone_and_buried
@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("text", WITH_NONE)
def test_other_software_gives_none(text, around):
    with pytest.raises(NoneFoundError, match="none found"):
        explain(f"{around}{text}\n{around}")


def test_an_error_is_found_between_pieces_of_the_usual_size():
    around = noise(4000)
    assert codes(f"{around}CUDA error: misaligned address\n{around}") == [716]
    with pytest.raises(NoneFoundError, match="none found"):
        explain(around * 2)


@pytest.mark.parametrize("text", ONLY_A_GUESS)
def test_a_mention_is_no_error(text):
    explanation = explain(text)
    assert (explanation.errors, explanation.is_guess) == ([], True)


def test_every_name_and_message_is_found_in_a_line():
    for entry in all_errors()[1:]:
        code = entry.error.code
        for name in filter(None, (entry.error.name, entry.driver_name)):
            assert codes(f"step 3 ended with {name}, sorry") == [code]
        if entry.message:
            expected = [200, 300] if code in (200, 300) else [code]
            assert codes(f"GPUassert: {entry.message} main.cu 701") == expected


def test_a_number_alone_has_both_readings_and_a_message_settles_them():
    assert codes("Cuda API error detected: cudaLaunch returned (0x7)") == [701, 7]
    (reading,) = explain("cuda runtime error (59) : device-side assert triggered").readings
    assert reading.note == "Before CUDA 10.1, this error had the code 59."


def test_what_follows_a_sticky_error_is_its_echo():
    text = "sync: misaligned address\ncudaFree: misaligned address\nCUDA error: unknown error"
    assert roles(text) == [(716, "first"), (999, "echo")]
    assert explain(text).occurrences[0].count == 2


@pytest.mark.parametrize(
    ("later", "code"),
    [("too many resources requested for launch", 701), ("device-side assert triggered", 710)],
)
def test_an_error_that_a_lost_context_does_not_give_is_no_echo(later, code):
    text = f"CUDA error: misaligned address\nCUDA error: {later}"
    assert roles(text) == [(716, "first"), (code, "separate")]


def test_a_faults_code_echoes_its_report():
    text = "CUDA error: invalid argument\n========= Stack overflow\nCUDA error 700"
    assert roles(text) == [(1, "first"), (None, "separate"), (700, "echo")]


@pytest.mark.parametrize("line", HANDLED)
def test_a_handled_error_leads_only_where_nothing_else_failed(line):
    assert roles(f"{line}\nexit: driver shutting down") == [(2, "first"), (4, "routine")]
    text = f"{line}\nstep 1\nCUDA error: invalid argument, block dims: 2048x1x1"
    assert roles(text) == [(1, "first"), (2, "routine")]
    assert (explain(text).findings[0].cause, explain(text).other_findings) == ("block-size", ())
    assert roles(f"{line}\n{WITH_A_CAUSE['triton shared'][0]}") == [(None, "first"), (2, "routine")]


@pytest.mark.parametrize("line", HANDLED)
def test_handled_errors_do_not_hide_the_same_error_unhandled(line):
    retries = f"{line}\n" * 2 * MOST_COUNTED
    for failure in (WITH_A_CODE["cupy runtime"][0], WITH_A_CODE["pytorch allocator"][0]):
        first, *rest = explain(f"{retries}{failure}\nCUDA error 1").occurrences
        assert (first.error.code, first.line) == (2, 2 * MOST_COUNTED + 1)
        assert [each.role for each in rest] == ["routine", "separate"]


def test_a_refused_allocation_leads_when_the_allocator_then_gives_up():
    assert codes(f"{HANDLED[2]}\n{WITH_A_CAUSE['xla allocator'][0]}") == [2]


@pytest.mark.parametrize(
    "line",
    [
        "INFO worker: CUDA error: misaligned address",
        "ERROR see the INFO lines: CUDA error: out of memory",
        "run with NCCL_DEBUG=INFO: Cuda failure 'out of memory'",
        "NCCL WARN Cuda failure 'out of memory'",
        "cudaMalloc failed after retrying: out of memory",
    ],
)
def test_a_failure_that_only_looks_handled_leads(line):
    assert explain(f"{line}\nCUDA error: invalid argument").occurrences[0].line == 1


def test_a_later_sticky_error_is_separate_and_forces_a_restart():
    text = "cudaMalloc: out of memory\nretrying\nunspecified launch failure"
    assert roles(text) == [(2, "first"), (719, "separate")]
    assert explain(text).must_restart
    assert not explain("cudaMalloc: out of memory").must_restart


def test_errors_that_healthy_programs_get_do_not_lead():
    text = "poll: cudaErrorNotReady\npeer access is already enabled\ninvalid device function"
    assert roles(text) == [(98, "first"), (600, "routine"), (704, "routine")]


def test_a_tools_report_is_the_cause_of_the_code_after_it():
    explanation = explain("========= Stack overflow\n========= Program hit cudaErrorLaunchFailure")
    assert [error.code for error in explanation.errors] == [719]
    assert [(f.cause, f.confidence) for f in explanation.findings] == [("stack-overflow", "proved")]


def test_a_report_that_has_nothing_to_do_with_the_error_stands_apart():
    explanation = explain(WITH_A_CAUSE["triton shared"][0] + "\nCUDA error: misaligned address")
    assert explanation.findings[0].cause == "misaligned-address"
    assert [each.cause for each in explanation.other_findings] == ["shared-memory"]


def test_an_access_just_past_an_allocation_leaves_no_other_cause_open():
    text = WITH_A_CAUSE["sanitizer, bounds"][0]
    assert "stack-overflow" in [each.cause for each in explain(text).findings]
    text += "\n=========     and is 1 bytes after the nearest allocation at 0x7e00 of size 256"
    assert [each.summary for each in explain(text).findings] == [
        "A kernel read or wrote out of bounds."
    ]


def test_a_report_long_before_the_error_leaves_the_other_causes_open():
    report, error = WITH_A_CAUSE["triton shared"][0], "CUDA error: invalid argument"
    assert len(explain(f"{report}\n{error}").findings) == 1
    assert "grid-size" in [each.cause for each in explain(f"{report}\n{NOISE}{error}").findings]


def test_the_drivers_reason_counts_only_for_the_error_beside_it():
    reason = "[CUDA][E] pointer cannot be NULL\n"
    assert explain(f"{reason}cudaErrorInvalidValue").findings[0].cause == "driver-log"
    assert explain(f"{reason}{NOISE}cudaErrorInvalidValue").findings[0].cause == "block-size"


def test_a_flood_hides_nothing_after_it():
    flood = "CUDA error 600\nNVRM: Xid (PCI:0000:01:00): 45, Ch 1\n" * (3 * MOST_COUNTED)
    explanation = explain(flood + "NVRM: Xid (PCI:0000:01:00): 79\nCUDA error 719")
    assert explanation.errors[0].code == 719
    assert "Xid 79" in explanation.findings[0].summary
    assert explanation.occurrences[-1].count == MOST_COUNTED


@pytest.mark.parametrize("back", range(-70, 70, 7))
def test_an_error_is_found_once_wherever_a_search_ends(back):
    line = "CUDA error 4 at a.cu:1: unspecified launch failure\n"
    text = "\n" * (7 * MARGIN - back) + line + "\n" * 9 * MARGIN
    scanner = TextScanner()
    for start in range(0, len(text), MARGIN):
        scanner.feed(text[start : start + MARGIN])
    scanner.finish()
    found = [(s.code, s.lines, s.place.line) for s in scanner.sightings.values()]
    assert found == [(719, 1, 7 * MARGIN - back + 1)]


TEXTS = [each[0] for each in (*WITH_A_CODE.values(), *WITH_A_CAUSE.values())]
TEXTS += ["k<<<1,1>>> cluster=(1,1) smem=1 uses 1 registers", "Used 1 registers, 1 bytes smem"]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(TEXTS), min_size=1, max_size=4), st.data())
def test_any_figures_are_explained_or_give_none(texts, data):
    figures = st.sampled_from(["0", "1", "33", "300", "1024", "49152", "9" * 12, "9" * 30])
    text = re.sub(r"(?<!x)\b[0-9]+\b", lambda _: data.draw(figures), "\n".join(texts))
    try:
        explanation = explain(text)
    except NoneFoundError:
        return
    assert explanation.errors or explanation.findings


@pytest.mark.parametrize("label", ["failed:", "failed with", "failed with code", "error:"])
def test_a_launch_code_counts_in_a_hand_written_check(label):
    assert codes(f"step 3\nKernel launch {label} 701") == [701]
    with pytest.raises(NoneFoundError):
        explain(f"step 3\nJob launch {label} 701")
