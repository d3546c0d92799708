"""Fatbins from `nvcc --concat`, which compresses several images as one."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from cudascope.compiler.swapping.request import swap_for
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import images, read_binary
from cudascope.readers.binaries.cubin import Cubin
from cudascope.system import wheels

RECORDED = Path(__file__).parents[2] / "data/nvcc-13.5"


@pytest.mark.parametrize(
    ("name", "targets"),
    [("concat", "sm_80 sm_90a sm_100f sm_120"), ("concat-lz4", "sm_100f sm_80 sm_86")],
)
def test_each_cubin_is_read(name, targets):
    path = RECORDED / f"{name}.fatbin"
    own = [Cubin(each.read()).arch for each in images(path) if each.kind == "cubin"]
    report = read_binary(path)
    assert own == [each.arch for each in report.kernels] == targets.split()
    assert report.diagnostics == ()


def test_ptx_keeps_its_own_text_and_options():
    found = [each for each in images(RECORDED / "concat.fatbin") if each.kind == "ptx"]
    assert [each.arch for each in found] == ["sm_80", "sm_90a"]
    for each in found:
        assert each.options_for_code == ["-maxrregcount=40"]
        assert each.read().count(b".target") == 1
        assert f".target {each.arch}\n".encode() in each.read()


def test_a_gpu_whose_cubin_is_among_them_is_not_refused(cli):
    result = cli("report", RECORDED / "concat-lz4.fatbin", "--gpu", "a100")
    assert "✓ grab" in result.out and "209" not in result.out + result.err


def test_a_gpu_with_no_code_among_them_is_refused(cli):
    result = cli("check", RECORDED / "concat-lz4.fatbin", "--gpu", "h100", "--json")
    assert result.json["error"]["code"] == 209


@pytest.mark.skipif(wheels.toolkit_major() < 13, reason="its PTX is from CUDA 13")
def test_they_can_be_probed():
    swap = swap_for([(RECORDED / "concat.fatbin").read_bytes()], {"sm_90"})
    assert (Cubin(swap.probed).arch, b"cudascope_counters" in swap.probed) == ("sm_90a", True)


def test_damaged_headers_are_refused_in_one_line(tmp_path):
    chance, path = random.Random(5), tmp_path / "k.fatbin"
    for _ in range(300):
        data = bytearray((RECORDED / "concat.fatbin").read_bytes())
        data[chance.randrange(16, 312)] = chance.choice([0, 1, 255])  # the first entry's header
        path.write_bytes(data)
        with suppress(BadInputError):
            read_binary(path)
