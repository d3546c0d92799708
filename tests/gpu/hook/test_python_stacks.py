"""The Python stack of a launch, from the first run, in each version of Python."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fake_driver.scripted import build

pytestmark = [pytest.mark.usefixtures("faked"), pytest.mark.xdist_group("hook")]
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]

# It writes down its own stack as Python sees it, from inside each kind of frame.
TANGLED = (
    """
import asyncio, functools, json, sys, traceback
from on_fake_gpu import *

def innermost():
    seen = traceback.extract_stack(); launch("last")
    seen = [[each.filename, each.lineno, each.name] for each in seen][::-1]
    open("seen.json", "w").write(json.dumps(seen))

class Größe:
    def __init__(self):
        [functools.partial(
            innermost,
        )() for _ in range(1)]

def 生成():
    yield
"""
    + "    pass\n" * 300
    + """
    yield Größe()

async def task():
    await asyncio.sleep(0)
    try:
        1 / 0
    except ZeroDivisionError:
        list(生成())

for _ in range(2000):  # enough for the interpreter to specialise its bytecode
    launch("warm"); wait()
asyncio.run(task())
fault()
"""
)


@pytest.fixture(params=VERSIONS)
def python(request):
    """CI names a folder of interpreters in PYTHONS, and then none may be missing."""
    if folder := os.environ.get("PYTHONS"):
        return str(Path(folder, request.param, "bin/python"))
    found = shutil.which(f"python{request.param}")
    if not found or subprocess.run([found, "-V"], capture_output=True).returncode:
        pytest.skip(f"needs Python {request.param}")
    return found


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    standard_library, packages = tmp_path / "lib/python3", tmp_path / "site-packages"
    standard_library.mkdir(parents=True)
    shutil.copy(build.HERE / "on_fake_gpu.py", standard_library)
    monkeypatch.setenv("PYTHONPATH", f"{standard_library}:{packages}")

    def script(text, *options, python=sys.executable, **modules):
        for name, source in modules.items():
            file = packages / f"{name.replace('__', '/')}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"from on_fake_gpu import *\n{source}")
        Path("träin.py").write_text(text, "utf-8")
        return cli("run", *options, "--", python, "träin.py")

    return script


def line_of(place):
    return Path(place["file"]).read_text("utf-8").split("\n")[place["line"] - 1].strip()


def test_every_frame_is_the_one_that_python_itself_gives(run, python):
    culprit = run(TANGLED, "--json", python=python).json["culprit"]
    frames = [[each["file"], each["line"], each["function"]] for each in culprit["stack"]]
    in_python = [each for each in frames if each[0].endswith(".py")]
    assert in_python[1:] == json.loads(Path("seen.json").read_text())
    assert line_of(culprit["call_site"]).endswith('launch("last")')


def test_code_that_takes_the_address_of_freed_code_has_its_own_line(run, python):
    script = """from on_fake_gpu import *
for n in range(1, 40):
    wait()
    exec(compile("\\n" * n + "launch('k')", f"cell{n}.py", "exec"))
fault()"""
    site = run(script, "--json", python=python).json["culprit"]["call_site"]
    assert site == {"file": "cell39.py", "line": 40}


def test_each_statement_of_a_notebooks_cell_has_its_own_line(run, python):
    script = """from on_fake_gpu import *
import ast
for node in ast.parse("wait()\\nlaunch('k')\\n" * 9).body:
    exec(compile(ast.Module([node], []), "cell.py", "exec"))
fault()"""
    site = run(script, "--json", python=python).json["culprit"]["call_site"]
    assert site == {"file": "cell.py", "line": 18}


def test_a_forked_child_leaves_its_parents_stacks_alone(run):
    script = """from on_fake_gpu import *
import os, time
launch("w"); wait()
if not os.fork():
    time.sleep(0.3); driver.cuMemFree_v2(ctypes.c_void_p(4096)); os._exit(0)
launch("k")
os.wait(); fault()"""
    assert run(script, "--json").json["culprit"]["call_site"]["line"] == 6


AUTOGRAD = """import time
def backward():
    launch("ones"); wait()
    libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
    libc.pthread_create(ctypes.byref(thread), None, driver.fake_autograd_thread, context)
    libc.pthread_join(thread, None)
def endless_backward(started):
    launch("ones"); wait(); started.set(); time.sleep(99)
"""


def test_with_two_threads_in_backward_neither_is_named(run):
    script = """from on_fake_gpu import *
from torch.autograd.graph import *
import threading
started = threading.Event()
threading.Thread(target=endless_backward, args=[started], daemon=True).start()
started.wait(); backward(); fault()"""
    culprit = run(script, "--json", torch__autograd__graph=AUTOGRAD).json["culprit"]
    assert (culprit["name"], culprit["call_site"]) == ("gradient", None)


def test_a_launch_from_autograds_thread_names_its_backward(run, python):
    script = """from on_fake_gpu import *
from torch.autograd.graph import backward
backward(); wait()
backward()  # the second
fault()"""
    said = run(script, python=python, torch__autograd__graph=AUTOGRAD).err
    assert "in backward träin.py:4  backward()  # the second" in said


def test_the_report_has_the_users_line_and_the_models(run):
    script = "from on_fake_gpu import *\nimport models.gpt\nmodels.gpt.forward()\nfault()"
    model = "import torch.nn.sparse as nn\ndef forward():\n    return nn.wpe()"
    said = run(script, models__gpt=model, torch__nn__sparse="def wpe(): launch('gather')").err
    assert "launched at träin.py:3  models.gpt.forward()" in said
    assert "through     models/gpt.py:4  return nn.wpe()" in said


def test_a_graphs_nodes_keep_the_lines_that_captured_them(run):
    script = """from on_fake_gpu import *
stream, graph, ready = (ctypes.c_void_p(each) for each in (new_stream(1), 0, 0))
driver.fake_begin_capture(b"cuStreamBeginCapture_v2", stream)
launch("a", stream=stream)
launch("b", stream=stream)
driver.cuStreamEndCapture(stream, ctypes.byref(graph))
driver.cuGraphInstantiateWithFlags(ctypes.byref(ready), graph, 0)
driver.cuGraphLaunch(ready, stream)
fault()"""
    suspects = run(script, "--json").json["processes"][0]["suspects"]
    assert [(each["name"], each["call_site"]["line"]) for each in suspects] == [("a", 4), ("b", 5)]


FAILS_ONLY_ONCE = """from on_fake_gpu import *
import os, threading
is_rerun = os.path.exists("ran"); open("ran", "w").close()
launch("other", stream=ctypes.c_void_p(new_stream(1)) if {streams} else None); wait()
if not is_rerun:
    launch("k"); fault()  # the first run
elif {fails_elsewhere}:
    # Here the hook waits inside the launch, so the fault comes from another thread.
    threading.Timer(0.2, lambda: (driver.cuCtxSetCurrent(context), driver.fake_fault())).start()
    launch("k"); fault()  # the rerun
"""


def test_locate_never_gives_the_first_runs_launch_a_line_from_the_rerun(run):
    said = run(FAILS_ONLY_ONCE.format(streams=False, fails_elsewhere=True), "--locate").err
    before, _, after = " ".join(said.split()).partition("rerunning it")
    assert "# the first run" in before
    assert "comes and goes" in after and "# the rerun" not in after


@pytest.mark.parametrize("streams", [False, True])
def test_a_rerun_that_passes_points_to_a_race_only_between_several_streams(run, streams):
    script = FAILS_ONLY_ONCE.format(streams=streams, fails_elsewhere=False)
    findings = run(script, "--json", "--locate").json["findings"]
    assert (findings[0]["cause"] == "stream-race") == streams


def test_a_stop_with_no_kernel_running_says_where_python_was(run, python):
    script = "from on_fake_gpu import *\nimport time\nlaunch('k'); wait()\ntime.sleep(99)  # stuck"
    said = run(script, "--timeout", "2.5", python=python).err
    assert "waiting at  träin.py:4  time.sleep(99)  # stuck" in said


def test_a_hang_has_its_line_and_says_when_its_grid_cannot_be_resident(run):
    script = "from on_fake_gpu import *\nimport time\nlaunch('k', 256, grid=9999)\ntime.sleep(99)"
    said = " ".join(run(script, "--timeout", "2").err.split())
    assert "launched at träin.py:3" in said
    assert "of its 9,999 blocks at once" in said


@pytest.mark.parametrize("version", ["3.9.0", "3.99.0", "3.14.0 free-threading", *VERSIONS])
def test_an_unknown_interpreter_gives_no_frames_and_no_crash(cli, fake_driver, tmp_path, version):
    """It has Python's functions, and a thread state that is full of bad pointers."""
    (tmp_path / "other.c").write_text(f"""
        #include <cuda.h>
        static long state[64] = {{[0 ... 63] = 8}};
        const char* Py_GetVersion(void) {{ return "{version}"; }}
        void* PyGILState_GetThisThreadState(void) {{ return state; }}
        int Py_IsInitialized(void) {{ return 1; }}
        char PyCode_Type;
        void fake_fault(void);
        int main(void) {{
            CUcontext context;
            cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
            cuLaunchKernelEx(&(CUlaunchConfig){{1, 1, 1, 32, 1, 1}}, (CUfunction) "k", 0, 0);
            fake_fault(), cuStreamQuery(0);
        }}""")
    libraries = [fake_driver / "libcuda.so.1", fake_driver / "libcupti.so"]
    build.cc(tmp_path, "-g0", "-rdynamic", "other.c", *libraries, "-o", "other")
    answer = cli("run", "--json", "--", tmp_path / "other").json
    assert (answer["exit_code"], answer["culprit"]["name"], answer["culprit"]["stack"]) == (
        0,
        "k",
        [],
    )


def test_an_assert_is_quoted_once_and_still_reaches_stderr(run, python):
    script = """from on_fake_gpu import *
launch("k"); driver.fake_assert(b"/src/k.cu:7", b"i < n"); wait()"""
    own, _, report = run(script, python=python).err.partition("✗")
    assert (
        own == "/src/k.cu:7: void k(): block: [0,0,0], thread: [0,0,0] Assertion `i < n` failed.\n"
    )
    assert " ".join(report.split()).count("Assertion `i < n` failed") == 1
    assert "k.cu:7" in report and "--locate" not in report


def test_an_error_that_only_python_saw_is_explained_after_much_other_output(run, python):
    script = """from on_fake_gpu import *
import sys
launch("k"); wait()
print("é noise\\n" * 20000, file=sys.stderr)
class OutOfResources(Exception): __module__ = "triton.runtime.errors"
raise OutOfResources("out of resource: shared memory, Required: 262144, Hardware limit: 232448. "
    "Reducing block sizes or `num_stages` may help.")"""
    done = run(script, "--json", python=python)
    assert done.err.count("é noise\n") == 20000
    assert "shared" in done.json["findings"][0]["cause"]
