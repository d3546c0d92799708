"""Capturing a launch, and what a replay then saves.

The time that a program takes to reach its kernel is added to each of its runs, and not waited for.
"""

import time
from itertools import count
from pathlib import Path

from benchmarks.gpu import HARNESS, HOOK, against_the_sanitizer, bisect, build_program
from benchmarks.terminal import Terminal
from benchmarks.timing import CUDASCOPE, Row, medians, timed, tool

SECONDS_TO_THE_KERNEL = 20

IMAGE = """
__global__ void low_pass(const float* in, float* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    float sum = 0;
    #pragma unroll UNROLL
    for (int dx = -8; dx <= 8; ++dx) sum += in[y * width + min(max(x + dx, 0), width - 1)];
    out[y * width + x] = sum / 17;
}
int main() {
    float *in, *out;
    cudaMalloc(&in, 1920 * 1080 * 4), cudaMalloc(&out, 1920 * 1080 * 4);
    cudaMemset(in, 61, 1920 * 1080 * 4), cudaMemset(out, 0, 1920 * 1080 * 4);
    low_pass<<<dim3(15, 1080), 128>>>(in, out, 1920, 1080);
    return cudaDeviceSynchronize();
}
"""
A_MILLION_BAD_READS = """
__global__ void wild(const float* x, float* out, long step) {
    long i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = x[i + step];
}
int main() {
    float *x, *out;
    cudaMalloc(&x, 4 << 20), cudaMalloc(&out, 4 << 20);
    wild<<<4096, 256>>>(x, out, 1L << 28);
    return cudaDeviceSynchronize() != 0;
}
"""
# Its kernel changes all of 1 GiB. With an argument, the program saves that itself.
A_GIBIBYTE = """
#include <cstdio>
#include <cstdlib>
__global__ void fill(float* x) { x[blockIdx.x * 256 + threadIdx.x] = blockIdx.x * 0.37f; }
__global__ void step(float* x) { x[blockIdx.x * 256 + threadIdx.x] += 1; }
int main(int count, char**) {
    const size_t size = 1 << 30;
    float* x;
    cudaMalloc(&x, size);
    FILE* file = count > 1 ? fopen("saved", "wb") : nullptr;
    void* host = malloc(size);
    auto save = [&] {
        if (file) cudaMemcpy(host, x, size, cudaMemcpyDefault), fwrite(host, 1, size, file);
    };
    fill<<<1 << 20, 256>>>(x);
    save();
    step<<<1 << 20, 256>>>(x);
    save();
    return cudaDeviceSynchronize();
}
"""


def replay():
    edits, source = count(2), Path("program.cu")
    build = build_program(IMAGE.replace("UNROLL", "1"))
    rebuild, rerun = timed(*build), timed("./program")
    rebuild()
    with Terminal(*CUDASCOPE, "--", *build) as terminal:
        terminal.until("low_pass")
        terminal.settle(1).press("P./program\r").until("Enter runs it")
        terminal.press("\r").until("No launch failed")
        terminal.settle().press("C").until("Enter replays it")
        terminal.settle().press("\r").until("Same output")

        def save():
            # First a wrong edit, so that a redraw of the old result can't pass for the new one.
            terminal.settle(1.5)
            source.write_text(IMAGE.replace("UNROLL", "1").replace("/ 17", "/ 16"))
            terminal.until("differ")
            terminal.settle(1.5)  # for the build that this save started
            started = time.perf_counter()
            source.write_text(IMAGE.replace("UNROLL", str(next(edits))))
            terminal.until("Same output")
            return time.perf_counter() - started

        (ours,) = medians(save, runs=3)
    whole, kernel = medians(
        lambda: rebuild() + rerun() + SECONDS_TO_THE_KERNEL,
        timed(tool("nvcc"), "-arch=native", "-cubin", source),
        runs=3,
    )
    what = "From a save to the new time and output check"
    yield Row(what, ours, "rebuilding and rerunning a 20 s program", whole, 0.1)
    yield Row(what, ours, "the kernel's compile alone", kernel, (kernel + 0.3) / kernel)


def locate():
    timed(*build_program(A_MILLION_BAD_READS, "-lineinfo"))()
    timed(*HOOK, "./program", codes=(1,))()
    (ours,) = medians(timed(*CUDASCOPE, "run", "--locate", "--", "./program", codes=(1,)), runs=3)
    what = "The line and address of a bad access by a million threads"
    yield against_the_sanitizer(what, ours, "./program")


def profile():
    timed(*build_program(IMAGE.replace("UNROLL", "1"), "-lineinfo"))()
    timed(*CUDASCOPE, "run", "--capture", "low_pass", "--to", "c", "--", "./program")()
    ncu = timed(tool("ncu"), "--clock-control", "none", "--kernel-name", "low_pass", "./program")
    ours, theirs = medians(
        timed(*CUDASCOPE, "launch", "c", "--profile"), lambda: ncu() + 10, runs=3
    )
    yield Row("`launch --profile` on a capture", ours, "`ncu` on a 10 s program", theirs, 0.5)


def tune_capture():
    timed(*build_program(HARNESS, "-DSTACK=1024"))()
    timed(*CUDASCOPE, "run", "--capture", "descend", "--to", "c", "--", "./program", codes=(1,))()
    ours, theirs = medians(
        timed(*CUDASCOPE, "tune", "c"),
        lambda: bisect(1024, 16, each_adds=SECONDS_TO_THE_KERNEL),
        runs=1,
    )
    yield Row("`tune` on a capture from a 20 s program", ours, "bisecting with it", theirs, 0.05)


def capture():
    timed(*build_program(A_GIBIBYTE))()

    def forget():
        for name in ("c", "saved"):
            Path(name).unlink(missing_ok=True)

    capturing, watched, saving, bare = medians(
        timed(
            *CUDASCOPE, "run", "--capture", "step", "--to", "c", "--", "./program", before=forget
        ),
        timed(*HOOK, "./program"),
        timed("./program", "save", before=forget),
        timed("./program"),
        runs=3,
    )
    baseline = "copying it to the host and writing it, before and after"
    yield Row("What capturing 1 GiB adds", capturing - watched, baseline, saving - bare, 1.5)
