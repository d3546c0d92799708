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
SCALES = (1, 10)  # the usual size of the data, and ten times that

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
    const int height = 1080 * SCALE, size = 1920 * height * 4;
    cudaMalloc(&in, size), cudaMalloc(&out, size);
    cudaMemset(in, 61, size), cudaMemset(out, 0, size);
    low_pass<<<dim3(15, height), 128>>>(in, out, 1920, height);
    return cudaDeviceSynchronize();
}
"""
BAD_READS = """
__global__ void wild(const float* x, float* out, long step) {
    long i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = x[i + step];
}
int main() {
    float *x, *out;
    cudaMalloc(&x, SCALE * 4 << 20), cudaMalloc(&out, SCALE * 4 << 20);
    wild<<<SCALE * 4096, 256>>>(x, out, 1L << 28);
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
    for scale in SCALES:
        yield from _replay(scale)


def _replay(scale):
    edits, source = count(2), Path("program.cu")
    build = build_program(IMAGE.replace("UNROLL", "1"), f"-DSCALE={scale}")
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
        timed(tool("nvcc"), "-arch=native", f"-DSCALE={scale}", "-cubin", source),
        runs=3,
    )
    what = f"From a save to the new time and output check, on {16 * scale} MiB"
    yield Row(what, ours, "rebuilding and rerunning a 20 s program", whole, 0.1)
    yield Row(what, ours, "the kernel's compile alone", kernel, (kernel + 0.3) / kernel)


def locate():
    for scale in SCALES:
        timed(*build_program(BAD_READS, "-lineinfo", f"-DSCALE={scale}"))()
        timed(*HOOK, "./program", codes=(1,))()
        locating = timed(*CUDASCOPE, "run", "--locate", "--", "./program", codes=(1,))
        (ours,) = medians(locating, runs=3)
        what = f"The line and address of a bad access by {scale} million threads"
        yield against_the_sanitizer(what, ours, "./program")


def profile():
    ncu = timed(tool("ncu"), "--clock-control", "none", "--kernel-name", "low_pass", "./program")
    for scale in SCALES:
        capture = f"{scale}.capture"
        timed(*build_program(IMAGE.replace("UNROLL", "1"), "-lineinfo", f"-DSCALE={scale}"))()
        timed(*CUDASCOPE, "run", "--capture", "low_pass", "--to", capture, "--", "./program")()
        ours, theirs = medians(
            timed(*CUDASCOPE, "launch", capture, "--profile"), lambda: ncu() + 10, runs=3
        )
        what = f"`launch --profile` on a capture of {16 * scale} MiB"
        yield Row(what, ours, "`ncu` on a 10 s program", theirs, 0.5)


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
