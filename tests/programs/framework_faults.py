"""One way to fail in each framework, named by the first argument."""

import ctypes
import os
import sys
import time
from pathlib import Path


def embedding(graph=False):
    import torch

    table = torch.nn.Embedding(10, 8).cuda()
    ids = torch.zeros(64, dtype=torch.long, device="cuda")
    with torch.no_grad():
        for _ in range(3):
            (table(ids) * 2).relu().sum()
        if graph:
            captured = torch.cuda.CUDAGraph()
            with torch.cuda.graph(captured):
                (table(ids) * 2).relu().sum()  # the captured lookup
            ids.fill_(99)
            captured.replay()
        else:
            ids.fill_(99)
            (table(ids) * 2).relu().sum()  # the bad lookup
    torch.cuda.synchronize()


def torch_graph():
    embedding(graph=True)


def positions():
    import torch
    from transformers import GPT2Config, GPT2Model

    model = GPT2Model(GPT2Config(n_positions=128, n_embd=64, n_layer=1, n_head=4)).cuda()
    for length in (128, 160):
        model(torch.zeros(2, length, dtype=torch.long, device="cuda"))  # the forward pass
    torch.cuda.synchronize()


def backward():
    import torch

    x = torch.ones(64, device="cuda", requires_grad=True)
    ids = torch.zeros(64, dtype=torch.long, device="cuda")
    x.gather(0, ids).sum().backward()
    loss = x.gather(0, ids).sum()
    ids.data.fill_(99)
    loss.backward()  # the second backward
    torch.cuda.synchronize()


def compiled():
    import torch

    look_up = torch.compile(lambda table, ids: table[ids] * 2)
    table, ids = torch.ones(10, device="cuda"), torch.zeros(64, dtype=torch.long, device="cuda")
    look_up(table, ids)
    look_up(table, ids + 99)  # the compiled lookup
    torch.cuda.synchronize()


def stream_race():
    """The allocator hands out the indices' memory again while the side stream still needs them."""
    import torch

    side, table = torch.cuda.Stream(), torch.ones(10, device="cuda")
    for _ in range(5):
        ids = torch.zeros(4096, dtype=torch.long, device="cuda")
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(1 << 27)
            table[ids]
        del ids
        torch.full((4096,), 10**9, device="cuda")
        torch.cuda.synchronize()


def out_of_memory():
    import torch

    rows = torch.ones(400_000, 64, device="cuda")
    rows @ rows.T  # the huge product


def triton_store():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def scatter(out, far, size: tl.constexpr):
        tl.store(out + far + tl.arange(0, size), 1.0)  # the Triton store

    data = torch.zeros(1024, device="cuda")
    scatter[(1,)](data, 0, 128)
    scatter[(1,)](data, 1 << 40, 128)  # the Triton launch
    torch.cuda.synchronize()


def triton_shared():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def square(x, side: tl.constexpr):
        places = x + tl.arange(0, 16)[:, None] * side + tl.arange(0, side)[None, :]
        tile = tl.load(places)
        tl.store(x + tl.arange(0, 16), tl.sum(tl.dot(tile, tl.trans(tile + 1)), 0))

    square[(1,)](torch.zeros(16, 2048, device="cuda"), 2048, num_warps=16)


def cupy_store():
    import cupy

    code = 'extern "C" __global__ void poke(float* p, long long at) { p[at] = 1; }'
    poke, data = cupy.RawKernel(code, "poke"), cupy.ones(8, "float32") * 2
    poke((1,), (1,), (data, cupy.int64(1 << 40)))  # the CuPy launch
    cupy.cuda.Device().synchronize()


def numba_store():
    import numpy

    numpy.row_stack = numpy.vstack  # numba-cuda still refers to it, and NumPy 2.5 dropped it
    from numba import cuda

    @cuda.jit(lineinfo=True)
    def poke(data, at):
        data[at] = 1  # the Numba store

    data = cuda.to_device(numpy.zeros(8))
    poke[1, 32](data, 0)
    poke[1, 32](data, 1 << 36)  # the Numba launch
    cuda.synchronize()


def jax_store():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    from jax.experimental import pallas
    from jax.experimental.pallas.triton import CompilerParams

    def poke(at, out):
        out[at[0]] = 1.0

    result = jax.ShapeDtypeStruct((8,), "float32")
    call = jax.jit(pallas.pallas_call(poke, result, name="poke", compiler_params=CompilerParams()))
    call(jax.numpy.array([0])).block_until_ready()
    stored = call(jax.numpy.array([1 << 30]))  # the JAX launch
    print(stored.sum())


def jax_step():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    step, x = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum(0) + x), jax.numpy.ones((256, 256))
    for _ in range(10):
        x = step(x)
    print("finite", bool(jax.numpy.isfinite(x).all()))


def torch_steps():
    import torch

    torch.manual_seed(0)
    model, x = torch.nn.Linear(64, 64).cuda(), torch.ones(8, 64, device="cuda")
    fast = torch.compile(lambda y: (y.sin() + 1).cos())
    for _ in range(5):
        fast(model(x)).sum().backward()
    print("sum", round(float(model.weight.grad.sum())))


def to_capture():
    """A healthy program, with kernels from PyTorch, cuBLAS, FlashAttention and Triton."""
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def shifted(x, out, n, size: tl.constexpr):
        at = tl.program_id(0) * size + tl.arange(0, size)
        tl.store(out + at, tl.load(x + at, at < n) + 1.0, at < n)

    torch.manual_seed(0)
    x = torch.randn(4096, 2048, device="cuda")
    out, half = torch.zeros_like(x), x.half()
    shifted[(x.numel() // 1024,)](x, out, x.numel(), 1024)
    heads = half.view(8, 8, 2048, 64)
    attended = torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
    results = out, x.softmax(1), half.T @ half, attended
    print([round(float(each.float().sum()), 1) for each in results])


def extension():
    import torch
    from torch.utils.cpp_extension import load

    source = str(Path(__file__).with_name("extension.cu"))
    flags = ["-g", "-lineinfo"]
    load("poker", [source], extra_cuda_cflags=flags, is_python_module=False)
    data = torch.zeros(8, device="cuda")
    library = ctypes.CDLL(str(Path(os.environ["TORCH_EXTENSIONS_DIR"], "poker/poker.so")))
    library.launch_poke(ctypes.c_void_p(data.data_ptr()))  # the extension's call
    torch.cuda.synchronize()


def ranks():
    """Rank 1 stays behind, in a kernel of its own."""
    import torch

    x = torch.ones(8, device="cuda")
    for _ in range(2 if os.environ["RANK"] == "1" else 9):
        x += 1
    torch.cuda._sleep(1 << 40)  # the endless sleep
    time.sleep(600)


globals()[sys.argv[1]]()
