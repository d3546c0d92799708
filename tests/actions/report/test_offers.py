import pytest

from cudascope.actions.report.offers import typed_targets


@pytest.mark.parametrize("start", ["", "-- ", " --\t"])
def test_a_typed_build_keeps_its_shell_syntax(start):
    assert typed_targets(f"{start}make && make b").command == ("bash", "-c", "make && make b")
    assert typed_targets(f"{start}make -j8").command == ("make", "-j8")
