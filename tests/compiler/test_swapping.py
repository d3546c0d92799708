"""Probed code for built programs, asked for over the hook's socket."""

import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from cudascope.compiler.flags import Flags
from cudascope.compiler.nvrtc import Nvrtc, link
from cudascope.compiler.swapping.choice import UnprobedError
from cudascope.compiler.swapping.request import swap_for
from cudascope.gpu.hook.swaps import Swaps
from cudascope.readers.binaries import read_cubin
from cudascope.readers.binaries.elf import Elf
from cudascope.readers.binaries.span import Span
from tests.readers import made_binaries

pytestmark = pytest.mark.nvcc

PROGRAMS = Path(__file__).parents[1] / "programs"
NO_PTX = "-gencode=arch=compute_90,code=sm_90"


def fatbins(program, section):
    data = Elf(Span.of_file(program)).read_named(section)
    while data := data.lstrip(b"\0"):
        size = sum(struct.unpack_from("<6xHQ", data))
        yield data[:size]
        data = data[size:]


def offered(folder, name, *flags, gpus="sm_90"):
    program, swaps = folder / name, Swaps()
    subprocess.run(["nvcc", *flags, PROGRAMS / f"{name}.cu", "-o", program], check=True)
    parts = [[*fatbins(program, b".nv_fatbin")][-1], *fatbins(program, b"__nv_relfatbin")]
    with swaps.serving(folder), socket.socket(socket.AF_UNIX) as peer:
        peer.connect(str(folder / "swaps"))
        peer.sendall(f"{gpus}\n\n".encode())
        peer.sendall(b"".join(struct.pack("Q", len(each)) + each for each in parts))
        peer.shutdown(socket.SHUT_WR)
        with peer.makefile("rb") as answer:
            return swaps, answer.read()[8:]


def why(swaps):
    return swaps.why_not


@pytest.mark.parametrize("flags", [("-rdc=true", NO_PTX), ("-arch=sm_90",), ("-arch=sm_80", "-G")])
def test_probed_kernels_launch_as_the_users_own_and_show_their_figures(tmp_path, flags):
    swaps, probed = offered(tmp_path, "loses_work", *flags)
    assert b"cudascope_counters" in probed, why(swaps)
    (loaded := tmp_path / "1.cubin").write_bytes(probed)
    kernels = {each.symbol: each for each in read_cubin(probed)}
    original = swaps.original_of(loaded).read_bytes()
    assert b"cudascope_counters" not in original
    own = {each.symbol: each.registers for each in read_cubin(original)}
    assert {symbol: swaps.without_probes(each).registers for symbol, each in kernels.items()} == own
    for symbol, registers in own.items():
        assert registers <= kernels[symbol].registers <= max(32, -(-registers // 8) * 8)


def test_a_module_that_can_lose_nothing_is_left_alone(tmp_path):
    swaps, probed = offered(tmp_path, "launch_loop", "-arch=sm_90")
    assert (probed, why(swaps)) == (b"", None)


def test_a_module_with_no_ptx_says_which_flag_to_add(tmp_path):
    swaps, probed = offered(tmp_path, "lists", NO_PTX)
    assert (probed, "code=compute_90" in why(swaps)) == (b"", True)


def test_ptx_that_is_too_new_for_the_linker_is_named_as_the_reason(tmp_path):
    ptx, fatbin = tmp_path / "k.ptx", tmp_path / "k.fatbin"
    ptx.write_text(
        ".version 99.0\n.target sm_90\n.address_size 64\n"
        ".extern .func (.param .b64 result) malloc (.param .b64 size);\n"
    )
    image = f"--image3=kind=ptx,sm=90,file={ptx}"
    fatbinary = Path(shutil.which("nvcc")).resolve().with_name("fatbinary")
    subprocess.run([fatbinary, f"--create={fatbin}", image], check=True)
    with pytest.raises(UnprobedError, match=r"Unsupported \.version 99"):
        swap_for([fatbin.read_bytes()], {"sm_90"})


def test_one_cubin_cannot_serve_two_kinds_of_gpu(tmp_path):
    swaps, probed = offered(tmp_path, "lists", "-arch=sm_80", gpus="sm_80 sm_90")
    assert (probed, "CUDA_VISIBLE_DEVICES" in why(swaps)) == (b"", True)


@pytest.mark.parametrize("built_for", [100, 107])
def test_relocatable_code_is_probed_for_an_architecture_with_newer_ptx(tmp_path, built_for):
    if 107 not in (compiler := Nvrtc()).architectures:
        pytest.skip("needs NVRTC 13.5")
    (source := tmp_path / "k.cu").write_text("__global__ void k(void** p) { *p = malloc(8); }")
    arch = f"sm_{built_for}"
    ptx = compiler.compile(source, arch, Flags.parse("-rdc=true")).ptx
    part, whole = (link([ptx], [f"-arch={arch}", *more])[1] for more in (["-r"], []))
    parts = [
        made_binaries.fatbin(made_binaries.entry(each, number=built_for)) for each in (whole, part)
    ]
    probed = swap_for(parts, {"sm_107"}).probed
    assert [each.arch for each in read_cubin(probed)] == [arch]
    assert b"cudascope_counters" in probed


def test_recursion_gets_a_stack_probe_only_if_its_frames_stay_the_same(tmp_path):
    (tmp_path / "other").mkdir()
    swaps, probed = offered(tmp_path, "uses_limits", "-arch=sm_90", "-DSTACK")
    (kernel,) = swaps.stack_probed
    assert [each.callees for each in read_cubin(probed)] == [kernel.callees]
    swaps, probed = offered(tmp_path / "other", "uses_limits", NO_PTX, "-DSTACK")
    assert (probed, swaps.stack_probed, why(swaps)) == (b"", (), None)
