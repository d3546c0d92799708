"""An error inside a library's header leads to the user's own line."""

import pytest

from cudascope.actions.report.error_places import error_places
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.readers.log import LogParser

CUDA = "/opt/cuda/bin/../targets/x86_64-linux/include"
LOGS = {
    "nvcc": f"""{CUDA}/ops.h(352): error: bad operands
      return x < y;
{CUDA}/optional(14): note #3327-D: candidate function template failed deduction
          detected during:
            instantiation of "void sort(T) [with T=A]" at line 80 of {CUDA}/sort.h
            instantiation of "void sort(T, T) [with T=A]" at line 6 of error.cu
""",
    "nvcc, one level": f"""{CUDA}/ops.h(352): error: bad operands
          detected during instantiation of "void f(T) [with T=A]" at line 6 of error.cu
""",
    "CUDA 11": f"""{CUDA}/ops.h(352): error: bad operands
          detected during:
            instantiation of "void sort(T) [with T=A]"
{CUDA}/sort.h(80): here
            instantiation of "void sort(T, T) [with T=A]"
error.cu(6): here
""",
    "gcc": """In file included from /usr/include/c++/12/algorithm:60,
                 from error.cu:1:
/usr/include/c++/12/ops.h: In instantiation of 'bool less(T, T) [with T = A]':
/usr/include/c++/12/algo.h:1809:14:   required from 'void std::sort(T) [with T = A]'
error.cu:6:12:   required from here
/usr/include/c++/12/ops.h:45:23: error: bad operands
/usr/include/c++/12/ops.h:46:23: error: a second one, for which gcc repeats no trail
""",
    "include": f"""In file included from error.cu:1:
{CUDA}/other.h:3:1: note: a remark about something else
In file included from {CUDA}/config:43,
                 from error.cu:6,
                 from <command-line>:
{CUDA}/dialect.h:40:6: error: bad operands
""",
    "clang": f"""In file included from {CUDA}/sort.h:2:
{CUDA}/ops.h:45:23: error: bad operands
error.cu:6:3: note: in instantiation of function template specialization 'f<A>' requested here
""",
    "the user's own": "In file included from own.h:2:\nerror.cu:6:1: error: bad operands\n",
}


@pytest.fixture
def places(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("error.cu", "own.h"):
        (tmp_path / name).touch()

    def of(log):
        report = Snapshot(diagnostics=LogParser.of(log).report().diagnostics, failed=True)
        return {str(place): message for place, message in error_places(report).items()}

    return of


@pytest.mark.parametrize("name", LOGS)
def test_the_users_line_is_the_only_one(places, name):
    assert places(LOGS[name]) == {"error.cu:6": "bad operands"}


def test_a_template_in_the_project_offers_its_line_and_its_use(places):
    log = LOGS["nvcc, one level"].replace(f"{CUDA}/ops.h", "own.h")
    assert list(places(log)) == ["own.h:352", "error.cu:6"]


def test_a_warnings_trail_is_not_an_errors(places):
    warning = LOGS["nvcc"].replace("error:", "warning #177-D:")
    assert list(places(f"own.h(2): error: bad\n{warning}{warning}")) == ["own.h:2"]


def test_a_header_is_opened_if_no_line_of_the_users_is_known(places, tmp_path):
    header = tmp_path / "site-packages" / "lib.h"
    header.parent.mkdir()
    header.touch()
    assert list(places(f"{header}:4:1: error: bad\n")) == [f"{header}:4"]
