"""The first run gives a failed launch's line, its arguments and its cause."""

import re
import subprocess

import pytest

from tests.gpu.test_culprit import needs_sanitizer, script, text_at
from tests.gpu.test_programs import PROGRAMS, causes

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    made = tmp_path_factory.mktemp("arguments") / "program"
    flags = "-arch=native", "-g", "-O2", "-lineinfo"
    subprocess.run(["nvcc", *flags, PROGRAMS / "bad_arguments.cu", "-o", made], check=True)
    return made


def report(cli, *words):
    said = cli("run", *words).err
    print(said)
    return " ".join(said.split())


def test_each_kind_of_pointer_is_told_apart(cli, program):
    for way, kind in (
        ("null", "null"),
        ("freed", "freed"),
        ("pool", "device"),
        ("pinned", "pinned"),
    ):
        culprit = cli("run", "--json", "--", program, way).json["culprit"]
        found = {each["name"]: each for each in culprit["arguments"]}
        assert text_at(culprit["call_site"]) == "the launch"
        assert (found["p.in"]["points_to"]["kind"], found["by"]["value"]) == (kind, 2.5)
        assert found["p.out"]["points_to"] == {"kind": "device", "size": 4 << 20, "offset": 0}
    said = report(cli, "--", program, "freed")
    assert re.search(r"p\.in points to 4 MiB that was freed at \S*bad_arguments\.cu:36", said)


def test_a_thrust_kernel_is_named_by_its_algorithm_and_line(cli, program):
    assert re.search(
        r"for_each_n at \S*arguments\.cu:42 faulted", report(cli, "--", program, "thrust")
    )


def test_the_table_names_it_so_too(cli, program, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    said = report(cli, "--kernels", "--", program, "thrust")
    assert re.search(r"for_each_n at bad_arguments\.cu:42 +1 ", said)


def test_a_triton_kernel_has_its_line(cli):
    said = report(cli, "--", *script("triton_store", "torch", "triton"))
    assert re.search(r"scatter faulted.*launched at \S+ .*# the Triton launch", said)


def test_an_error_that_only_triton_saw_is_explained(cli):
    said = report(cli, "--", *script("triton_shared", "torch", "triton"))
    assert "shared memory" in said.partition("✗")[2] and "the program's own output" in said


def test_a_grid_that_cannot_be_resident_is_named_in_a_hang(cli, program):
    said = report(cli, "--timeout", "4", "--", program, "barrier")
    assert "// the barrier" in said and "of its 8,192 blocks at once" in said


@pytest.mark.alone
def test_locate_adds_the_access_after_the_first_report(cli, program):
    needs_sanitizer()
    said = report(cli, "--locate", "--", program, "shared")
    assert re.search(r"n = 8192.*// the shared store.*wrote 4 bytes of shared memory", said)


def test_a_model_from_transformers_has_its_own_line_and_steps(cli):
    said = report(cli, "--", *script("positions", "torch", "transformers"))
    assert re.search(r"launched at \S+ .*# the forward pass through \S+ .*self\.wpe\(", said)
    assert "NDEBUG" not in said and "Likeliest" in said
    assert said.partition("✗")[2].count("Assertion `") == 1


def test_a_launch_from_autograd_names_its_backward(cli):
    said = report(cli, "--", *script("backward", "torch"))
    assert re.search(r"in backward \S+ loss\.backward\(\) # the second backward", said)
    assert "Likeliest" in said


def test_a_kernel_from_torch_compile_has_the_users_line(cli):
    said = report(cli, "--", *script("compiled", "torch", "triton"))
    assert re.search(r"launched at \S+ look_up.*(# the compiled lookup|lambda)", said)


def test_a_fault_that_needs_overlap_points_to_a_race(cli):
    result = cli("run", "--json", "--locate", "--", *script("stream_race", "torch"))
    assert causes(result)[0] == ("stream-race", "possible")


def test_a_tensor_larger_than_the_card_has_its_line(cli):
    said = report(cli, "--", *script("out_of_memory", "torch"))
    assert "the huge product" in said.partition("✗")[2] and "Freeing memory can't help" in said
