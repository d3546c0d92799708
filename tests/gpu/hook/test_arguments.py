"""A C++ launch's line and arguments, from the first run."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.gpu.hook.test_python_stacks import line_of

pytestmark = [
    pytest.mark.usefixtures("faked"),
    pytest.mark.xdist_group("hook"),
    pytest.mark.nvcc,
    pytest.mark.all_headers,
]
SOURCE = Path(__file__).parents[2] / "programs/on_fake_driver.cu"


@pytest.fixture(scope="module")
def built(fake_driver, tmp_path_factory):
    programs = {}

    def program(flags="-g"):
        if flags not in programs:
            programs[flags] = tmp_path_factory.mktemp("fake") / "program"
            libraries = f"-L{fake_driver} -l:libcuda.so.1 -l:libcupti.so".split()
            subprocess.run(
                ["nvcc", *flags.split(), SOURCE, *libraries, "-o", programs[flags]], check=True
            )
        return programs[flags]

    return program


def arguments(cli, program, way):
    listed = cli("run", "--json", "--", program, way).json["culprit"]["arguments"]
    return listed and {each["name"]: each for each in listed}


@pytest.mark.parametrize("flags", ["-g", "-g -O2"])
def test_two_launches_of_one_kernel_from_one_function_are_told_apart(cli, built, flags):
    stack = cli("run", "--json", "--", built(flags), "plain").json["culprit"]["stack"]
    assert [each["function"] for each in stack[:2]] == ["launch", "main"]
    assert line_of(stack[1]).endswith("the second launch")


@pytest.mark.parametrize("way", ["plain", "packed", "freed-later", "refused"])
@pytest.mark.parametrize("flags", ["-g", "-g -O2"])
def test_names_types_and_values_are_those_of_the_launch(cli, built, flags, way):
    found = arguments(cli, built(flags), way)
    assert list(found) == ["p", "p.in", "p.out", "p.n", "by"]
    assert [each["type"] for each in found.values()] == [
        "Params",
        "float*",
        "float*",
        "int",
        "float",
    ]
    assert [found[name]["value"] for name in ("p", "p.n", "by")] == [None, -7, 2.5]
    assert found["p.in"]["points_to"] == {"kind": "device", "size": 4 << 20, "offset": 0}
    assert found["p.out"]["points_to"] == {"kind": "device", "size": 1 << 20, "offset": 16}


@pytest.mark.parametrize(
    ("way", "kind", "said"),
    [
        ("null", "null", r"p\.in is NULL"),
        ("host", "host", r"p\.in points to ordinary host memory"),
        ("nowhere", "nowhere", r"p\.in points to no allocation"),
        ("freed", "freed", r"p\.in points to 4 MiB that was freed at \S*on_fake_driver\.cu:44"),
        ("reset", "freed", r"p\.in points to 4 MiB that was freed at \S*on_fake_driver\.cu:45"),
    ],
)
def test_a_doubtful_pointer_is_named_as_a_fact_and_not_as_the_cause(cli, built, way, kind, said):
    answer = cli("run", "--json", "--", built(), way).json
    assert answer["culprit"]["arguments"][1]["points_to"]["kind"] == kind
    (finding,) = (each for each in answer["findings"] if each["cause"] == "bad-address")
    assert re.match(said, finding["evidence"][0])
    assert "p.in" not in finding["summary"]
    assert finding["fixes"][0]["summary"].startswith("If the kernel uses p.in")


@pytest.mark.parametrize("way", ["not-freed", "imported"])
def test_memory_that_may_be_valid_is_never_called_freed_or_missing(cli, built, way):
    assert arguments(cli, built(), way)["p.in"]["points_to"] is None


def test_memory_freed_long_after_the_launch_is_never_called_freed(cli, built):
    # The hook's thread may describe the running launch before later frees push its memory out.
    as_at_the_launch = {"kind": "device", "size": 4 << 20, "offset": 0}
    assert arguments(cli, built(), "forgotten")["p.in"]["points_to"] in (None, as_at_the_launch)


def test_with_no_debug_information_a_struct_is_shown_by_its_words(cli, built):
    found = arguments(cli, built(""), "freed")
    assert list(found) == ["arg0", "arg0+0", "arg0+8", "arg0+16", "arg1"]
    assert (found["arg0+0"]["points_to"]["kind"], found["arg1"]["value"]) == ("freed", 2.5)
    assert "build the host code with -g" in cli("run", "--", built(""), "freed").err


def test_a_refused_launch_with_bad_arguments_does_not_crash(cli, built):
    answer = cli("run", "--json", "--", built(), "bad-arguments").json
    assert (answer["exit_code"], answer["culprit"]["arguments"]) == (0, None)


def test_an_allocation_larger_than_the_gpu_has_its_line(cli, built):
    said = " ".join(cli("run", "--", built(), "too-large").err.split())
    assert "on_fake_driver.cu:20" in said
    assert "Freeing memory can't help" in said


def test_two_million_allocations_take_bounded_memory_and_invent_nothing(cli, built):
    done = cli("run", "--json", "--", built("-g -O2"), "many-allocations")
    assert int(re.search(r"VmHWM:\s+(\d+)", done.err)[1]) < 64 << 10
    assert done.json["culprit"]["arguments"][1]["points_to"]["kind"] == "device"
