import fcntl
import gc
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import xdist

from cudascope.actions.workbench import Workbench
from cudascope.cli.main import run
from cudascope.gpu import client, devices
from cudascope.gpu.hook.library import hook_library
from cudascope.model.hardware.gpu import Machine
from tests import shared_compiles
from tests.replay import machine, recording
from tests.small_headers import ALL_HEADERS, small_headers

MOST_WORKERS = 8


def pytest_configure():
    gc.set_threshold(100_000)  # as cudascope's own entry point does
    # Without bytecode, each process that a test starts would compile Textual and NumPy again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or importing NumPy spins up idle threads


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """The first worker collects alone, so that the others find its bytecode and compile nothing."""
    if not xdist.is_xdist_worker(session):
        return (yield)
    with Path(session.config.option.basetemp).with_name("collected").open("a") as collected:
        fcntl.flock(collected, fcntl.LOCK_EX)
        if os.fstat(collected.fileno()).st_size:
            fcntl.flock(collected, fcntl.LOCK_UN)
        collected.write("done\n")  # reaches the file as it is closed
        return (yield)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all modules and tests again


def pytest_xdist_auto_num_workers(config):
    """Two per core, since many tests wait on a screen or a process. A few files need none."""
    if not any(Path(each).is_dir() for each in config.args):
        return 0
    return min(2 * len(os.sched_getaffinity(0)), MOST_WORKERS)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """GPU tests run one at a time, since some need the GPU alone. `.ci/gpu` takes those apart."""
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.xdist_group("gpu"))
    # These are short and never wait, so as the last tests they keep every core busy to the end.
    items.sort(key=lambda item: item.nodeid.startswith("tests/diagnosis/"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("nvcc") and not (shutil.which("nvcc") and shutil.which("g++")):
        pytest.skip("needs nvcc and g++ on PATH")
    if item.get_closest_marker("gpu") and not devices.survey().gpus:
        pytest.skip(f"needs a GPU. {devices.survey().why_none}")
    # Not in a fixture, since fixtures of a wider scope compile too, and would run before it.
    marks = {mark.name for mark in item.iter_markers()}
    small = "nvcc" in marks and marks.isdisjoint({"gpu", "all_headers"})
    os.environ["NVCC_PREPEND_FLAGS"] = small_headers() if small else ALL_HEADERS


@pytest.fixture(autouse=True)
def _surroundings(request, monkeypatch):
    """A test sees a real GPU or nvcc only if it is marked as needing one."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(devices, "survey", lambda: Machine(why_none="Tests hide the GPU."))
    if not request.node.get_closest_marker("nvcc"):
        folders = os.environ["PATH"].split(":")
        monkeypatch.setenv("PATH", ":".join(f for f in folders if not os.path.exists(f"{f}/nvcc")))  # noqa: PTH110
        monkeypatch.delenv("CUDA_HOME", raising=False)
        monkeypatch.delenv("CUDA_PATH", raising=False)


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # The factory's own mktemp lists all earlier folders to number the next.
    monkeypatch.setenv("XDG_CACHE_HOME", tempfile.mkdtemp(prefix="cache-", dir=base))
    monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))


@pytest.fixture(scope="session")
def compile_store(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    return shared_compiles.Store((own if worker_id == "master" else own.parent) / "compiles")


@pytest.fixture(autouse=True)
def _shared_compiles(request, monkeypatch, compile_store):
    shared_compiles.share_c_libraries(monkeypatch, compile_store)
    if not request.node.get_closest_marker("compiles_anew"):
        shared_compiles.share_cuda_compiles(monkeypatch, compile_store)
        monkeypatch.setenv("SHARED_COMPILES", str(compile_store.folder))  # for replay/machine.py
        if not request.node.get_closest_marker("gpu"):
            shared_compiles.share_disassemblies(monkeypatch, compile_store)


@pytest.fixture
def compiled_hook():
    """Puts the hook in the test's cache, so that a cudascope process need not compile it."""
    hook_library()


@pytest.fixture
def replayed_gpu(monkeypatch):
    machine.install(monkeypatch)


@pytest.fixture(
    params=["replayed", pytest.param("real", marks=[pytest.mark.gpu, pytest.mark.alone])]
)
def any_gpu(request, monkeypatch):
    """Runs a test on the recording, and again on a real GPU, which can record it."""
    if request.param == "replayed":
        machine.install(monkeypatch)
    elif devices.survey().gpus[0].arch.name != "sm_90":
        pytest.skip("the examples' figures are those of an H100 or H200")
    elif folder := os.environ.get("RECORD_INTO"):
        real = client.Worker.run

        def recorded(worker, job, *rest):
            outcome = real(worker, job, *rest)
            recording.append(folder, os.getpid(), job, outcome)
            return outcome

        monkeypatch.setattr(client.Worker, "run", recorded)


@pytest.fixture
def replayed_hook(monkeypatch):
    """For the stand-in programs of tests/replay/program.py, which need no driver and no hook."""
    machine.install_hook(monkeypatch)


@pytest.fixture
def bench():
    with Workbench() as opened:
        yield opened


@pytest.fixture
def cli(capfd):
    """Runs a command line. With --json, `.json` is the one object that it printed."""

    def invoke(*arguments):
        capfd.readouterr()
        code = run([str(each) for each in arguments])
        out, err = capfd.readouterr()
        document = json.loads(out) if "--json" in arguments else None
        return SimpleNamespace(code=code, out=out, err=err, json=document)

    return invoke
