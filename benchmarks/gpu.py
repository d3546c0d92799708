"""What needs a GPU."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.terminal import Terminal
from benchmarks.timing import CUDASCOPE, Median, Row, SkipError, forget_cache, medians, timed, tool

ROOT = Path(__file__).parents[1]

# The recursion example as a program that takes its stack limit from STACK, or its argument.
HARNESS = f"""
#include <cstdlib>
#include "{ROOT}/cudascope/examples/recursion.cu"
int main(int count, char** words) {{
    cudaDeviceSetLimit(cudaLimitStackSize, count > 1 ? atoi(words[1]) : STACK);
    int* out;
    cudaMalloc(&out, 32 * sizeof(int));
    descend<<<1, 32>>>(100, out);
    return cudaDeviceSynchronize() != cudaSuccess;
}}
"""
LONGER_KERNELS = """
#include <chrono>
#include <cstdio>
__global__ void nap() { for (long start = clock64(); clock64() - start < 390000;) {} }
int main() {
    nap<<<1, 32>>>();
    cudaDeviceSynchronize();
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 2000; ++i) nap<<<1, 32>>>();
    cudaDeviceSynchronize();
    std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    printf("%.3f us a launch", took.count() / 2000);
}
"""
# A kernel whose launch bounds come from BOUNDS, and a loop that times it.
TIMED = f"""
#include <cstdio>
#include <cstdlib>
#undef __global__
#define __global__ __attribute__((global)) BOUNDS
#include "{ROOT}/cudascope/examples/registers.cu"
int main(int, char** words) {{
    int grid = atoi(words[1]), block = atoi(words[2]);
    unsigned* out;
    cudaMalloc(&out, grid * block * sizeof(unsigned));
    cudaEvent_t start, end;
    cudaEventCreate(&start), cudaEventCreate(&end);
    window_sums<<<grid, block>>>(4, out);
    cudaEventRecord(start);
    for (int i = 0; i < 30; ++i) window_sums<<<grid, block>>>(4, out);
    cudaEventRecord(end);
    if (cudaDeviceSynchronize() || cudaGetLastError()) return 1;
    float ms;
    cudaEventElapsedTime(&ms, start, end);
    printf("%f", ms / 30);
}}
"""
# With an argument, it sets the limit and checks its own count, for bisecting by hand.
LOSES_WORK = """
#include <cstdlib>
__device__ int ran;
__global__ void child() { atomicAdd(&ran, 1); }
__global__ void parent() { WORK; }
int main(int count, char** words) {
    if (count > 1) cudaDeviceSetLimit(LIMIT, atol(words[1]));
    int done = 0;
    for (int wave = 0; wave < WAVES; ++wave) parent<<<BLOCKS, 256>>>();
    cudaMemcpyFromSymbol(&done, ran, sizeof done);
    return count > 1 && done != WAVES * BLOCKS * 256;
}
"""
CHILDREN = "child<<<1, 1>>>()", "cudaLimitDevRuntimePendingLaunchCount", 2048, 16
NULLS = "atomicAdd(&ran, malloc(4096) != 0)", "cudaLimitMallocHeapSize", 8 << 20, 64 << 10
HOOK = [*CUDASCOPE, "run", "--"]


def build_program(source, *flags):
    if subprocess.run([*CUDASCOPE, "launch", "saxpy"], capture_output=True).returncode == 3:
        raise SkipError("there is no GPU")
    Path("program.cu").write_text(source)
    return [tool("nvcc"), "-arch=native", *flags, "program.cu", "-o", "program"]


def relaunch():
    build, run = timed(*build_program(HARNESS, "-DSTACK=16384")), timed("./program")
    (theirs,) = medians(lambda: build() + run(), runs=3)
    for example, row in (("recursion", ""), ("pending", "j")):
        with Terminal(*CUDASCOPE, example, "--stack", "16k", "--pending", "4096") as terminal:
            terminal.until("Enter launches")
            terminal.settle(1).press(f"3{row}\r").until("Passed")

            def change(terminal=terminal):
                terminal.settle(0.3).press("l").until("have changed")
                return terminal.settle(0.2).press("\r").until("Passed")

            (ours,) = medians(change, runs=7)
        yield Row(f"Rerun `{example}` with another limit", ours, "edit, nvcc, run", theirs, 0.05)
    with Terminal(*CUDASCOPE, "assert") as terminal:
        terminal.until("Enter launches")

        def after_a_fault():
            terminal.settle().press("xassert\r").settle().press("\r").until(
                "An assert in device code"
            )
            terminal.press("xsaxpy\r").until("Shrink the grid")
            return terminal.press("\r").until("Passed")

        (ours,) = medians(after_a_fault, runs=3)
    yield Row("The first launch after a fault", ours, "edit, nvcc, run", theirs, 0.6 / theirs)


def bisect(start, step, *, each_adds=0):
    """By hand: double the program's argument until it passes, then halve the gap down to `step`.

    A run that is short of a limit can hang or crawl. It fails, and its time is not counted.
    `each_adds` is the seconds that every run would first spend on other work.
    """
    seconds = 0

    def passes(limit):
        nonlocal seconds
        started = time.perf_counter()
        try:
            done = subprocess.run(["./program", str(limit)], timeout=2, capture_output=True)
        except subprocess.TimeoutExpired:
            print(f"The run with a limit of {limit} was stopped.", file=sys.stderr)
            return False
        seconds += time.perf_counter() - started + each_adds
        return done.returncode == 0

    high = start
    while not passes(high):
        high *= 2
    low = high // 2
    while high - low > step:
        middle = (low + high) // 2
        low, high = (low, middle) if passes(middle) else (middle, high)
    return seconds


def tune_built():
    """Each run is the first for its build, so it includes making the probes."""
    for what, (work, limit, start, step), blocks, waves in (
        ("20,480 child grids", CHILDREN, 80, 1),
        ("10 waves of 7,680 child grids", CHILDREN, 30, 10),
        ("12,800 allocations", NULLS, 50, 1),
    ):
        macros = {"WORK": work, "LIMIT": limit, "BLOCKS": blocks, "WAVES": waves}
        defines = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        timed(*build_program(defines + LOSES_WORK, "-rdc=true"))()
        ours, theirs = medians(
            timed(*CUDASCOPE, "tune", "--", "./program", before=_only_the_hook_cached),
            partial(bisect, start, step),
            runs=3,
        )
        yield Row(f"`tune` on a built program: {what}", ours, "bisecting", theirs, 0.5)


def _only_the_hook_cached():
    forget_cache()
    timed(*HOOK, "true", codes=(3,))()


def tune():
    timed(*build_program(HARNESS, "-DSTACK=0"))()

    def in_the_tui():
        with Terminal(*CUDASCOPE, "recursion") as terminal:
            terminal.until("Enter launches")
            return terminal.settle(1).press("t").until("Tuned")

    whole, inside, theirs = medians(
        timed(*CUDASCOPE, "tune", "recursion"), in_the_tui, partial(bisect, 1024, 16), runs=3
    )
    baseline = "bisecting, a process a trial"
    yield Row("`tune recursion`", whole, baseline, theirs, 0.5)
    yield Row("`t` on `recursion`", inside, baseline, theirs, 0.25)


def _printed(pattern, *command, **variables):
    """A rival that prints its own time, in microseconds."""

    def seconds():
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, env=os.environ | variables
        )
        assert pattern in done.stdout, done.stderr
        return float(re.search(rf"([\d.]+) {pattern}", done.stdout)[1]) / 1e6

    return seconds


def run():
    timed(*build_program((ROOT / "tests/programs/launch_loop.cu").read_text()))()
    launch, empty = partial(_printed, "us a launch"), ["./program", 100_000, 32]
    ours, bare = medians(launch(*HOOK, *empty), launch(*empty), runs=5)
    yield Row("An empty launch under `run`", ours, "the bare program", bare, 1.6)
    if sanitizer := shutil.which("compute-sanitizer"):
        theirs = launch(sanitizer, "./program", 10_000, 32)()
        yield Row("An empty launch under `run`", ours, "compute-sanitizer", theirs, 0.1)
    timed(*build_program(LONGER_KERNELS))()
    ours, bare = medians(launch(*HOOK, "./program"), launch("./program"), runs=3)
    yield Row("A 200 µs kernel under `run`", ours, "the bare program", bare, 1.02)


def overlap():
    timed(*build_program((ROOT / "tests/programs/overlaps.cu").read_text()))()
    for what, pattern, connections, most in (
        ("32 streams with 8 connections", "us for 32 streams", "8", 1.05),
        ("32 streams with 1 connection", "us for 32 streams", "1", 1.05),
        ("500 dependent launches", "us for dependent launches", "8", 1.2),
    ):
        time_of = partial(
            _printed, pattern, CUDA_DEVICE_MAX_CONNECTIONS=connections, ONLY_TIMES="1"
        )
        ours, bare = medians(time_of(*HOOK, "./program"), time_of("./program"), runs=5)
        yield Row(f"{what} under `run`", ours, "the bare program", bare, most)


def _training(*arguments):
    if not importlib.util.find_spec("torch"):
        raise SkipError("PyTorch is not installed")
    return [sys.executable, ROOT / "benchmarks/training.py", *arguments]


@contextmanager
def taking_turns(*command, **variables):
    """Starts a program that waits for its turn. Gives a rival that times one turn."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=os.environ | variables, **pipes) as process:

        def turn():
            process.stdin.write(b"\n")
            process.stdin.flush()
            return float(process.stdout.readline())

        yield turn


def training():
    """Three processes of each kind take short turns, since a host's speed drifts within seconds."""
    steps = _training(5, "turns")
    with ExitStack() as running:
        rivals = [
            running.enter_context(each)
            for _ in range(3)
            for each in (
                taking_turns(*HOOK, *steps),
                taking_turns(*steps),
                taking_turns(*steps, CUDA_LAUNCH_BLOCKING="1"),
            )
        ]
        times = medians(*rivals, runs=21)
    ours, bare, blocking = (Median(times[kind::3]) for kind in range(3))
    yield Row("A launch-bound PyTorch step under `run`", ours, "the bare program", bare, 1.2)
    yield Row(
        "The time that it adds", ours - bare, "`CUDA_LAUNCH_BLOCKING=1`", blocking - bare, 0.5
    )


def against_the_sanitizer(what, ours, *command):
    stopped_at = round(10.5 * ours + 0.5)  # by then the target is met
    sanitize = "timeout", "--signal=KILL", stopped_at, tool("compute-sanitizer"), *command
    theirs = timed(*sanitize, codes=range(-9, 256))()
    unfinished = ", stopped unfinished" if theirs >= stopped_at else ""
    return Row(what, ours, f"compute-sanitizer{unfinished}", theirs, 0.1)


def culprit():
    seconds = float(os.environ.get("BENCHMARK_FAULT_SECONDS", 20))
    steps = int(seconds / _printed("us a step", *_training(50))())
    failing = _training(steps, "fault")
    _only_the_hook_cached()
    ours, plain, blocking = medians(
        timed(*HOOK, *failing, codes=(1,)),
        timed(*failing, codes=(1,)),
        timed(*failing, codes=(1,), env=os.environ | {"CUDA_LAUNCH_BLOCKING": "1"}),
        runs=int(os.environ.get("BENCHMARK_FAULT_ROUNDS", 3)),
    )
    what = f"The line behind a fault, in a {plain:.0f} s run"
    yield Row(what, ours, "a run, then one with `CUDA_LAUNCH_BLOCKING=1`", plain + blocking, 0.5)
    if os.environ.get("BENCHMARK_NO_SANITIZER"):
        return
    yield against_the_sanitizer(what, ours, *failing)


def kernels():
    _only_the_hook_cached()
    for steps in (20, 200, 600):
        ours, theirs = medians(
            timed(*CUDASCOPE, "run", "--kernels", "--", *_training(steps)),
            timed(*_training(steps, "profile")),
            runs=3 if steps == 20 else 1,
        )
        what = f"`run --kernels` on {steps:,} training steps"
        yield Row(what, ours, "`torch.profiler`", theirs, 0.5)


def sweep():
    compile_it = build_program(TIMED, "-include", "bounds.h")
    shutil.copy(ROOT / "cudascope/examples/registers.cu", "kernel.cu")
    launch = ["launch", "kernel.cu", "--grid", "1024", "--block", "1024", "--arg", "rounds=4"]
    started = time.perf_counter()
    done = subprocess.run([*CUDASCOPE, *launch, "--sweep", "--json"], capture_output=True)
    ours = time.perf_counter() - started
    variants = [each for each in json.loads(done.stdout)["sweep"] if each["kernel_ms"]]
    theirs = 0
    for each in variants[:16]:  # if the sweep did more, that counts against it
        Path("bounds.h").write_text(f"#define BOUNDS {each['launch_bounds'] or ''}\n")
        theirs += timed(*compile_it)() + timed("./program", each["grid"][0], each["block"][0])()
    baseline = f"a script that compiles and times {len(variants[:16])}"
    yield Row(f"`launch --sweep`, {len(variants)} variants", ours, baseline, theirs, 0.5)
