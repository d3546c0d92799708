import pytest

from cudascope.actions.sanitizer import SanitizerReport
from cudascope.render.program.sanitizer import render_sanitizer
from tests.render.drawing import lines_of


@pytest.mark.parametrize(
    ("facts", "headline"),
    [
        ({}, "✓ compute-sanitizer found no error."),
        ({"exit_code": 1}, "✗ The program failed, but"),
        ({"exit_code": None}, "✗ Stopped."),
        ({"failure": "it crashed"}, "✗ The program was not fully checked."),
        ({"limits_not_set": ("stack",)}, "✗ compute-sanitizer found no error, but at other limits"),
        ({"error": "Invalid write"}, "✗ compute-sanitizer's first error:"),
    ],
)
def test_only_a_whole_clean_run_gets_a_tick(facts, headline):
    report = SanitizerReport(**{"exit_code": 0} | facts)
    assert lines_of(render_sanitizer(report))[0].startswith(headline)
