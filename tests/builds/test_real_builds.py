"""Real projects, built by nvcc. Each figure is compared with a serial build's log."""

import shutil

import pytest
from msgspec.structs import replace

from cudascope.actions.report.feeds.builds import BuildFeed
from cudascope.model.kernels.changes import FIGURES
from cudascope.readers.binaries import spills
from tests.builds import projects
from tests.builds.following import edit, needs, rests, wakes
from tests.readers.made_logs import parse_log

pytestmark = pytest.mark.nvcc

TILE, WIDE, CALLER = "_Z4tilePf", "_Z4widePfi", "_Z6callerPfi"

# Half precision and NVTX are a third of what CUB includes, and the kernel uses neither.
LEAN_CUB = "#define CCCL_DISABLE_FP16_SUPPORT\n#define CCCL_DISABLE_NVTX\n#define NVTX_DISABLE\n"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def figures(kernels, names=(*FIGURES, "barriers", "callees")):
    # Only a binary says whether a callee recurses.
    kernels = [
        replace(k, callees=tuple(replace(c, recursive=None) for c in k.callees)) for k in kernels
    ]
    rows = {(k.symbol, k.arch): {name: getattr(k, name) for name in names} for k in kernels}
    assert len(rows) == len(kernels)
    return rows


def serial_kernels(folder, **options):
    return parse_log(projects.build_serially(projects.write_project(folder, **options))).kernels


def build(feed):
    snapshot = feed.refresh(lambda _: None)
    assert not snapshot.failed, snapshot.output
    return snapshot.kernels


def without(rows, *symbols):
    return {key: row for key, row in rows.items() if key[0] not in symbols}


@needs("make")
def test_parallel_make_with_two_architectures_and_cub(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "CUB_KERNEL", LEAN_CUB + projects.CUB_KERNEL)
    serial = serial_kernels(tmp_path / "serial", cub=True)
    assert any(kernel.spill_stores for kernel in serial)
    assert any(kernel.callees for kernel in serial)
    folder = projects.write_project(tmp_path / "parallel", cub=True)
    command = ["make", "-j4", "-C", "parallel"]
    feed = BuildFeed(command, tmp_path)
    assert figures(build(feed)) == figures(serial)
    assert rests(feed)

    # A later run, whose build has nothing to do, remembers even the spills.
    assert figures(build(BuildFeed(command, tmp_path))) == figures(serial)

    # The stale object stays, and so does the kernel in the program, which make does not relink.
    (folder / "src/tiles.cu").unlink()
    assert wakes(feed)
    assert figures(build(feed)) == without(figures(serial), TILE, WIDE)

    # With nothing remembered, the binaries give the same figures.
    (folder / "build/app").unlink()
    shutil.rmtree(tmp_path / "cache")
    unrecorded = build(BuildFeed(command, tmp_path))
    assert figures(unrecorded, FIGURES) == without(figures(serial, FIGURES), TILE, WIDE)


@needs("make", "cmake", "ninja")
def test_cmake_and_ninja_with_separable_compilation(tmp_path):
    options = {"architectures": (90,), "separable": True}
    names = (*FIGURES, "barriers")  # a log doesn't say whose callee a separate function is
    serial = figures(serial_kernels(tmp_path / "serial", **options), names)
    folder = projects.write_project(tmp_path / "parallel", **options)
    projects.configure(folder)
    feed = BuildFeed(["ninja"], folder / "build")
    assert figures(build(feed), names) == serial
    assert rests(feed)

    # Only the linker knows that an edit of the callee changes the caller.
    for project in (folder, tmp_path / "serial"):
        edit(project / "src/heavy.cu", "mix<60>", "mix<20>")
    relinked = parse_log(projects.build_serially(tmp_path / "serial"), "sm_90").kernels
    [registers] = [kernel.registers for kernel in relinked if kernel.symbol == CALLER]
    assert registers < serial[CALLER, "sm_90"]["registers"]
    serial[CALLER, "sm_90"]["registers"] = registers
    assert wakes(feed)
    assert figures(build(feed), names) == serial

    (folder / "src/tiles.cu").unlink()
    assert figures(build(feed), names) == without(serial, TILE, WIDE)


@needs("make")
def test_namesakes_in_two_files_keep_their_own_spills(tmp_path):
    folder = projects.write_project(tmp_path / "project")
    rule = "%.cubin: %.cu\n\tnvcc -Iinclude -cubin -maxrregcount=32 $< -o $@\n"
    (folder / "Makefile").write_text(f"all: 40.cubin 60.cubin\n{rule}")
    expected = {}
    for size in (40, 60):
        body = f"data[threadIdx.x] = mix<{size}>(data, rounds);"
        kernel = f"__global__ void same(float* data, int rounds) {{ {body} }}"
        (folder / f"{size}.cu").write_text(f'#include "mix.cuh"\n{kernel}')
        log = projects.run(["make", f"{size}.cubin"], folder, NVCC_APPEND_FLAGS="-Xptxas -v")
        (folder / f"{size}.cubin").unlink()
        expected[str(folder / f"{size}.cubin")] = parse_log(log).kernels[0].spill_stores
    assert len(set(expected.values())) == 2
    feed = BuildFeed(["make", "-j2"], folder)
    assert {kernel.origin: kernel.spill_stores for kernel in build(feed)} == expected

    # What a failed build compiled is not compiled, or logged, again.
    edit(folder / "40.cu", "same", "renamed")
    edit(folder / "60.cu", "data[", "oops[")
    failed = feed.refresh(lambda _: None)
    assert failed.failed
    assert {kernel.symbol for kernel in failed.kernels} == {"_Z4samePfi"}
    edit(folder / "60.cu", "oops[", "data[")
    rows = build(feed)
    assert {kernel.origin: kernel.spill_stores for kernel in rows} == expected
    assert {kernel.symbol for kernel in rows} == {"_Z4samePfi", "_Z7renamedPfi"}

    # The remembered figures are not those of a binary that was made out of sight.
    edit(folder / "40.cu", "mix<40>", "mix<60>")
    projects.run(["make", "40.cubin"], folder)
    assert {kernel.spill_stores for kernel in build(feed)} == {expected[str(folder / "60.cubin")]}


def test_products_that_vanish_leave_their_rows(tmp_path):
    folder = projects.write_project(tmp_path / "project")
    script = "nvcc -Iinclude -cubin src/spills.cu -o gone.cubin && rm gone.cubin"
    rows = build(BuildFeed(["sh", "-c", script], folder))
    assert [(kernel.registers, kernel.spill_stores > 0) for kernel in rows] == [(64, True)] * 2


def test_the_builds_own_report_gives_spills_that_a_cubin_does_not_mark(tmp_path, monkeypatch):
    """As with CUDA 12.5 and older."""
    monkeypatch.setattr(spills, "marks_spills", lambda _: False)
    folder = projects.write_project(tmp_path / "project")

    def stored(flags):
        script = f"[ -e spills.cubin ] || nvcc -Iinclude -cubin {flags} src/spills.cu"
        return {kernel.spill_stores for kernel in build(BuildFeed(["sh", "-c", script], folder))}

    assert stored("") == {None}
    (folder / "spills.cubin").unlink()
    first = stored("-Xptxas -v")
    assert (len(first), all(first)) == (2, True)
    assert stored("-Xptxas -v") == first
