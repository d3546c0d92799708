import os

import pytest

from cudascope.gpu.worker.printed import Printed


@pytest.mark.usefixtures("any_gpu")
def test_a_failure_as_json(cli):
    done = cli("launch", "recursion", "--json")
    assert done.code == 1
    assert done.json["format"] == 1
    assert done.json["ok"] is False
    assert done.json["error"] == {"code": 700, "name": "cudaErrorIllegalAddress", "sticky": True}
    assert done.json["limits"].items() >= {"stack": 1024, "heap": 8 << 20, "pending": 2048}.items()
    assert done.json["unchecked"] == []
    (finding,) = done.json["findings"]
    assert finding.keys() == {"cause", "confidence", "summary", "evidence", "fixes"}
    assert (finding["cause"], finding["confidence"]) == ("stack-overflow", "proved")


@pytest.mark.usefixtures("any_gpu")
def test_limits_and_arguments_are_taken_as_people_type_them(cli):
    done = cli("launch", "recursion", "--arg", "depth=200", "--stack", "32KB")
    assert done.code == 0
    assert "Passed, results checked" in done.out
    assert "levels[32] 200 200" in done.out


@pytest.mark.usefixtures("any_gpu")
def test_device_output_stays_out_of_the_json_stream(cli):
    done = cli("launch", "printf", "--grid", "1", "--block", "2", "--json")
    assert (done.code, done.json["output_lines"]) == (0, 2)
    assert done.json["output"] == "hello from thread 0\nhello from thread 1\n"


@pytest.mark.usefixtures("any_gpu")
def test_devices_lists_the_gpu(cli):
    (gpu, *_) = cli("devices", "--json").json["devices"]
    assert (gpu["arch"], gpu["ordinal"], gpu["sm_count"]) == ("sm_90", 0, 132)
    assert gpu["usage"]["memory_used"] < gpu["memory"]
    assert gpu["launch_limits"]["shared_opt_in"] == 232448


def test_with_no_gpu_it_exits_3(cli):
    done = cli("launch", "saxpy", "--json")
    assert done.code == 3
    assert "no GPU" in done.json["problem"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nonesuch"], "saxpy, registers"),
        (["saxpy", "--arg", "m=1"], "it takes n, a, x, y"),
        (["saxpy", "--arg", "n"], "NAME=VALUE"),
        (["saxpy", "--arg", "n=1e12"], "does not fit i32"),
        (["saxpy", "--arg", "x=f32[1<<40]"], "the limit for a buffer is 16 GiB"),
        (["saxpy", "--stack", "lots"], "not a size"),
        (["saxpy", "--block", "1,2,3,4"], "X,Y,Z"),
    ],
)
def test_bad_input_exits_2_with_the_reason(cli, arguments, words):
    done = cli("launch", *arguments)
    assert (done.code, done.out) == (2, "")
    assert words in done.err


@pytest.mark.usefixtures("replayed_gpu")
def test_an_argument_of_the_wrong_size_is_refused(cli):
    done = cli("launch", "saxpy", "--arg", "n=i64:5")
    assert done.code == 2
    assert "the kernel takes 4 bytes there" in done.err


def test_a_launch_works_in_a_python_built_without_memfd(cli, replayed_gpu, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert cli("launch", "saxpy").code == 0
    with Printed() as capture:
        os.write(1, b"from the device\n")
    assert capture.output.text == "from the device\n"
