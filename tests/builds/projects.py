"""A small multi-file CUDA project, and the ways that people build one."""

import os
import subprocess
from pathlib import Path

from tests.small_headers import ALL_HEADERS

ARCHITECTURES = (80, 90)

MIX = """
#pragma once
constexpr int TILE = 500;

// Keeps N values alive at once.
template <int N> __device__ __forceinline__ float mix(const float* in, int rounds) {
    float v[N];
#pragma unroll
    for (int i = 0; i < N; ++i) v[i] = in[i * 64 + threadIdx.x];
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int i = 0; i < N; ++i) v[i] = v[i] * v[(i + 7) % N] + round;
    }
    float sum = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) sum += v[i];
    return sum;
}
"""

SOURCES = {
    "spills.cu": """
#include "mix.cuh"
template <int N> __global__ void __launch_bounds__(1024) spill(float* data, int rounds) {
    data[threadIdx.x] = mix<N>(data, rounds);
}
template __global__ void spill<72>(float*, int);
template __global__ void spill<96>(float*, int);
""",
    "tiles.cu": """
#include "mix.cuh"
__global__ void tile(float* data) {
    __shared__ float values[TILE];
    values[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = values[TILE - 1 - threadIdx.x];
}
__global__ void wide(float* data, int rounds) { data[threadIdx.x] = mix<90>(data, rounds); }
""",
    "calls.cu": """
#include "mix.cuh"
#ifdef __CUDACC_RDC__
__device__ float heavy(const float* in, int rounds);
#else
__device__ __noinline__ float heavy(const float* in, int rounds) { return mix<60>(in, rounds); }
#endif
__global__ void caller(float* data, int rounds) { data[threadIdx.x] = heavy(data, rounds); }
int main() {}
""",
}
SEPARATE_CALLEE = """
#include "mix.cuh"
__device__ float heavy(const float* in, int rounds) { return mix<60>(in, rounds); }
"""
CUB_KERNEL = """
#include <cub/block/block_reduce.cuh>
__global__ void total(float* data) {
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    data[threadIdx.x] = Reduce(storage).Sum(data[threadIdx.x]);
}
"""

MAKEFILE = """\
FLAGS = {flags} -Iinclude
build/app: $(patsubst src/%.cu,build/%.o,$(wildcard src/*.cu))
\tnvcc $(FLAGS) $^ -o $@
build/%.o: src/%.cu include/mix.cuh
\t@mkdir -p build
\tnvcc $(FLAGS) -c $< -o $@
"""
CMAKELISTS = """\
cmake_minimum_required(VERSION 3.20)
set(CMAKE_CUDA_ARCHITECTURES {architectures})
set(CMAKE_CUDA_SEPARABLE_COMPILATION {separable})
set(CMAKE_CUDA_COMPILER_WORKS ON)
project(demo CUDA)
file(GLOB sources CONFIGURE_DEPENDS src/*.cu)
add_executable(app ${{sources}})
target_include_directories(app PRIVATE include)
"""

# Device functions for another file to call. HEAVY is the symbol of the one that spills.
HEAVY = "_Z5heavyPKfi"
FUNCTIONS = """
#include "mix.cuh"
__device__ __noinline__ float heavy(const float* in, int rounds) { return mix<60>(in, rounds); }
__device__ __noinline__ float middle(const float* in, int n) { return heavy(in, n) + 1; }
__device__ __noinline__ float light(float x) { return x * 3; }
__device__ __noinline__ int walk(int n) { return n < 2 ? n : walk(n - 1) * walk(n - 2); }
"""
# Declares FUNCTIONS, and calls the one that spills directly and through a virtual function.
CALLERS = """
__device__ float middle(const float*, int);
__device__ float light(float);
__device__ int walk(int);
struct Base { __device__ virtual float get(const float* in) = 0; };
struct Derived : Base { __device__ float get(const float* in) { return middle(in, 3); } };
__global__ void direct(float* data, int n) { *data = middle(data, n); }
__global__ void create(Base** base) { *base = new Derived; }
__global__ void indirect(Base** base, float* data) { *data = (*base)->get(data); }
"""


def write_project(folder, *, architectures=ARCHITECTURES, separable=False, cub=False):
    """Builds with make, or with CMake after `configure`; either way into build/app."""
    folder = Path(folder)
    flags = [f"-gencode arch=compute_{each},code=sm_{each}" for each in architectures]
    files = {f"src/{name}": text for name, text in SOURCES.items()} | {
        "include/mix.cuh": MIX,
        "Makefile": MAKEFILE.format(flags=" ".join(flags + ["-rdc=true"] * separable)),
        "CMakeLists.txt": CMAKELISTS.format(
            architectures=" ".join(f"{each}-real" for each in architectures),
            separable="ON" if separable else "OFF",
        ),
    }
    if separable:
        files["src/heavy.cu"] = SEPARATE_CALLEE
    if cub:
        files["src/total.cu"] = CUB_KERNEL
        files["Makefile"] += f"build/total.o: export NVCC_PREPEND_FLAGS = {ALL_HEADERS}\n"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def configure(folder):
    run(["cmake", "-G", "Ninja", "-S", ".", "-B", "build"], folder)


def build_serially(folder):
    """Returns the log, in which no two compilers' lines are mixed."""
    return run(["make", "-j1"], folder, NVCC_APPEND_FLAGS="-Xptxas -v -Xnvlink -v")


def built_project(folder, **options):
    """Returns the folder, with objects and the program `app` in its build/."""
    build_serially(write_project(folder, **options))
    return Path(folder)


def run(command, folder, **environment):
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
