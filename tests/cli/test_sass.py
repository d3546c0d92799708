"""report --sass on sources, binaries and builds."""

import os
from pathlib import Path

import pytest

from cudascope.actions.launch.lookup import find_launch
from cudascope.model.launches.launch import Source
from tests.cli.ptxas_logs import entry, write_log

SCALE = "__global__ void scale(float* x) {\n    x[0] = x[1] * x[2];  // [bold]\n}\n"
ADD = SCALE.replace("* x[2]", "+ x[2]")


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.cu").write_text(SCALE)
    os.utime("k.cu", (1, 1))
    return Path("k.cu")


def code_of(sass):
    return [each for function in sass["functions"] for each in function["code"]]


def test_a_source_is_shown_with_its_lines_and_its_spills(cli):
    registers = find_launch("registers").source.path
    sass = cli("report", registers, "--nvcc-flags=-maxrregcount=32", "--sass", "--json").json[
        "sass"
    ]
    spills = [each for each in code_of(sass) if each["local"] == "spill"]
    assert len(spills) == sass["mix"]["STL"] + sass["mix"]["LDL"]
    assert 15 in {each["source"]["line"] for each in spills}
    assert sass["instructions"] == len(code_of(sass))
    assert (sass["change"], sass["notes"]) == (None, [])


def test_a_binary_is_compared_with_the_last_build_that_was_shown(cli, bench, source):
    def build():
        Path("k.cubin").write_bytes(bench.build(Source("k.cu", "-lineinfo"), "sm_90").cubin)

    build()
    first = cli("report", "k.cubin", "--sass").out
    assert "2 x[0] = x[1] * x[2];  // [bold]" in first
    assert "Nothing to compare with" in first

    source.write_text(ADD)
    edited = cli("report", "k.cubin", "--sass").out
    assert "k.cu is newer than the binary" in edited
    assert "x[1]" not in edited

    build()
    for _ in range(2):  # the same build again is no new build
        change = cli("report", "k.cubin", "--sass", "--json").json["sass"]["change"]
        assert (change["mix"], change["same_code"]) == ({"FADD": 1, "FMUL": -1}, False)


def test_code_with_no_lines_says_how_to_get_them(cli, bench, source):
    built = bench.build(Source("k.cu"), "sm_90")
    Path("k.cubin").write_bytes(built.cubin)
    out = cli("report", "k.cubin", "--sass").out
    assert "FMUL" in out
    assert "Build with -lineinfo" in out


@pytest.mark.nvcc
def test_a_build_shows_its_own_code_and_never_another_codes_lines(cli, source):
    Path("Makefile").write_text("k.cubin:\n\tnvcc -arch=sm_90 -cubin k.cu\n")
    sass = cli("report", "--sass", "--json", "--", "make").json["sass"]
    assert [e["source"]["line"] for e in code_of(sass) if e["text"].startswith("FMUL")] == [2]

    source.write_text(ADD)
    sass = cli("report", "--sass", "--json", "--", "make").json["sass"]
    assert "FMUL" in sass["mix"]
    assert not any(each["source"] for each in code_of(sass))
    assert sass["notes"][0] == "Old code: it was built before k.cu changed."


def test_a_log_has_no_code(cli, tmp_path):
    result = cli("report", write_log(tmp_path / "a.log", entry()), "--sass")
    assert result.code == 2
    assert "only figures" in result.err


def test_spills_do_not_quote_a_source_that_is_newer_than_the_binary(cli, bench, source):
    source.write_text(Path(find_launch("registers").source.path).read_text())
    built = bench.build(Source("k.cu", "-lineinfo -maxrregcount=32"), "sm_90")
    Path("k.cubin").write_bytes(built.cubin)

    def quotes():
        return {
            each["text"] for each in cli("report", "k.cubin", "--spills", "--json").json["spills"]
        }

    assert None not in quotes()
    os.utime("k.cubin", (1, 1))
    assert quotes() == {None}
