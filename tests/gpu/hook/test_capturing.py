"""The hook holds a launch while cudascope saves it. The driver is the fake one."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from cudascope.readers.binaries import read_cubin
from cudascope.readers.binaries.captures import read_blob, read_capture
from cudascope.readers.binaries.variables import variables_of
from tests.fake_driver.scripted import build
from tests.readers.made_binaries import compiled

pytestmark = [pytest.mark.usefixtures("faked"), pytest.mark.nvcc, pytest.mark.xdist_group("hook")]

KERNELS = """
extern "C" {
__device__ long table[4];
__global__ void add_2(long* a, long b) { *a = table[b]; }
__global__ void pre_add_2(long* a, long b) { *a = table[b]; }
__global__ void add_more_2(long* a, long b) { *a = table[b]; }
}
"""
# Each launch adds 1 to the first word of `out`. `inner` is reached only through `out`.
PROGRAM = """
from on_fake_gpu import *
from ctypes import *
import sys
driver.fake_on_host.restype = POINTER(c_uint64)
def allocate(size, call="cuMemAlloc_v2"):
    getattr(driver, call)(byref(address := c_uint64()), c_size_t(size), 1)
    return address.value
def words(address): return driver.fake_on_host(c_uint64(address))
cubin = open("k.cubin", "rb").read()
driver.fake_load(cubin, c_size_t(len(cubin)), {registers}, b"table")
unused, out, inner = allocate(4096), allocate(20 << 20), allocate(512, {call!r})
words(out)[(20 << 17) - 1] = inner + 8
@CFUNCTYPE(None)
def effect(): words(out)[0] += 1
c_void_p.in_dll(driver, "fake_effect").value = cast(effect, c_void_p).value
for n, name in enumerate(each for each in sys.argv[1:] if each[0] != "-"):
    launch(name, arguments=[out, n])
wait()
print("count", words(out)[0])
"""


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubin")
    (folder / "k.cu").write_text(KERNELS)
    subprocess.run(["nvcc", "-arch=sm_90", "-cubin", "k.cu"], cwd=folder, check=True)
    return folder / "k.cubin"


@pytest.fixture
def run(cli, cubin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for each in (cubin, build.HERE / "on_fake_gpu.py"):
        shutil.copy(each, ".")
    Path("kept").mkdir()

    def program(wanted, *launches, call="cuMemAlloc_v2", to="kept/c"):
        registers = read_cubin(cubin.read_bytes())[0].registers
        Path("program.py").write_text(PROGRAM.format(registers=registers, call=call))
        command = sys.executable, "-B", "program.py", *launches
        done = cli("run", "--capture", wanted, "--to", to, "--", *command)
        done.err = " ".join(done.err.split())
        return done

    return program


def kept():
    return [each.name for each in Path("kept").iterdir()]


def first_word(blob):
    return int.from_bytes(read_blob(Path("kept/c"), blob)[:8], "little")


def test_it_holds_what_the_launch_reaches_before_and_after(run):
    done = run("add_2@2", "add_2", "add_2", "add_2")
    assert (done.code, "count 3" in done.out) == (
        0,
        True,
    ) and "Captured add_2 (launch 2" in done.err
    capture = read_capture(Path("kept/c"))
    table, out, inner = capture.blocks
    assert [each.size for each in capture.blocks] == [32, 20 << 20, 512]
    assert (first_word(out.before), first_word(out.after), inner.after) == (1, 2, None)
    assert (table.is_as_compiled, capture.holds_pointers, capture.code) == (True, True, 0)
    assert (capture.word_at(0), capture.word_at(8)) == (out.address, 1)
    assert stat.S_IMODE(Path("kept/c").stat().st_mode) == 0o600 and kept() == ["c"]


@pytest.mark.parametrize(
    ("wanted", "symbol", "number"),
    [("add_2", "add_2", 2), ("more", "add_more_2", 1), ("add@3", "add_more_2", 3)],
)
def test_a_whole_name_wins_over_a_part_of_one(run, wanted, symbol, number):
    run(wanted, "add_more_2", "add_2", "add_more_2")
    capture = read_capture(Path("kept/c"))
    assert (capture.symbol, capture.launch) == (symbol, number)


@pytest.mark.parametrize(
    ("wanted", "call", "why"),
    [
        ("add_2@3", "cuMemAlloc_v2", "add_2 was launched only 2 times"),
        (
            "blur",
            "cuMemAlloc_v2",
            "did not launch blur, except perhaps in a graph. It launched: add_2",
        ),
        ("add_2", "cuMemAllocManaged", "arg0 leads to managed memory"),
    ],
)
def test_with_nothing_to_capture_the_program_still_runs_and_the_exit_code_is_1(
    run, wanted, call, why
):
    done = run(wanted, "add_2", "add_2", call=call)
    assert (done.code, "count 2" in done.out, kept()) == (1, True, [])
    assert why in done.err


def test_what_will_not_fit_the_disk_is_refused_and_the_old_capture_stays(run, monkeypatch):
    run("add_2", "add_2")
    before = Path("kept/c").read_bytes()
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_bavail=256, f_frsize=4096))
    done = run("add_2", "add_2")
    assert "it needs 20 MiB in" in done.err and "where 1 MiB is free" in done.err
    assert (kept(), Path("kept/c").read_bytes()) == (["c"], before)


@pytest.mark.parametrize(
    ("wanted", "to", "why"),
    [
        ("add_2", "k.cubin", "is not a capture, so it won't be replaced"),
        ("add_2", "missing/c", "can't write missing/c"),
        ("add_2@0", "kept/c", "N from 1"),
        ("@2", "kept/c", "write KERNEL"),
    ],
)
def test_bad_input_is_refused_before_the_program_runs(run, wanted, to, why):
    done = run(wanted, "add_2", to=to)
    assert (done.code, done.out) == (2, "") and why in done.err


def test_a_part_of_a_name_is_not_captured_in_place_of_the_whole(run):
    done = run("add_2@2", "pre_add_2", "pre_add_2", "add_2")
    assert (done.code, kept()) == (1, []) and "add_2 was launched only once" in done.err


def test_a_program_whose_arguments_are_not_utf8_is_captured(run):
    assert run("add_2", "add_2", "--caf\udce9").code == 0 and kept() == ["c"]


def test_a_variable_that_starts_as_an_address_is_known():
    source = "__device__ int x; __device__ int* p = &x; __global__ void k() { *p = 1; }"
    variables = variables_of(compiled(source).cubin)
    assert {each.symbol: each.starts_with_address for each in variables} == {"x": False, "p": True}


# As in a collective, the first process's kernel ends only once the second has launched another.
PAIR = """
from on_fake_gpu import *
from ctypes import *
import os, sys, time
def wait_for(name):
    while not os.path.exists(name): time.sleep(0.01)
cubin = open("k.cubin", "rb").read()
driver.fake_load(cubin, c_size_t(len(cubin)), {registers}, b"table")
if sys.argv[1] == "first":
    effect = CFUNCTYPE(None)(lambda: open("started", "w").close() or wait_for("joined"))
    c_void_p.in_dll(driver, "fake_effect").value = cast(effect, c_void_p).value
    launch("add_2", arguments=[0, 0])
else:
    wait_for("started")
    launch("add_more_2", arguments=[0, 0]), launch("add_2", arguments=[0, 0])
    open("joined", "w").close()
wait()
"""


def test_other_processes_go_on_while_one_is_captured(run, cli, cubin):
    registers = read_cubin(cubin.read_bytes())[0].registers
    Path("pair.py").write_text(PAIR.format(registers=registers))
    both = f"{sys.executable} -B pair.py first & {sys.executable} -B pair.py second; wait"
    done = cli(
        "run", "--timeout", "20", "--capture", "add_2", "--to", "kept/c", "--", "sh", "-c", both
    )
    assert done.code == 0 and read_capture(Path("kept/c")).code == 0
