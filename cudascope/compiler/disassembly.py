"""Disassembles a kernel with nvdisasm, to list its code or to see if it recurses or allocates."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cudascope.compiler.listing import read_listing
from cudascope.compiler.ptx.module import device_calls
from cudascope.model.kernels.changes import spilled
from cudascope.model.kernels.kernel import Behaviour, Kernel, StackHazard
from cudascope.model.kernels.sass import Function
from cudascope.model.problems import BadInputError, UnavailableError
from cudascope.readers.binaries.cubin import Cubin
from cudascope.system import processes
from cudascope.system.scratch import scratch_folder

_SHARED_ACCESS = re.compile(r"\b(?:LDS|STS|ATOMS)\b")
_REFERENCE = re.compile(r"`\(([\w$]+)\)|32@lo\(([\w$]+)\)")
# R1 is the stack pointer. Only alloca moves it by a register or a parameter.
_ALLOCA = re.compile(
    r"\*/\s+(?:@!?\w+\s+)?(?!ST)[A-Z\d.]+ R1,[^;]*\b(?:UR\d+|R(?!1\b)\d+|R1,[^;]*c\[)"
)
_CALL_BY_REGISTER = re.compile(r"CALL\.REL\S* U?R\d")
_TEXTURE_ACCESS = re.compile(r"\*/[\s{]*(?:@!?\w+\s+)?(?:TEX|TLD4?|TXD|SULD|SUST|SUATOM|SURED)\b")

# Cached, since nvdisasm takes up to 0.5 s to start, and every rank and rerun needs the result.
_behaviours: dict[tuple[bytes, str], Behaviour] = {}  # by the cubin's digest and the symbol


def kernel_functions(cubin: bytes, kernel: Kernel) -> list[Function]:
    """Disassembles a kernel, and then the functions that it refers to."""
    symbol, indices, functions = kernel.symbol or "", Cubin(cubin).functions, list[Function]()
    if symbol not in indices:
        raise BadInputError(f"the cubin has no code for {symbol}")
    with scratch_folder() as scratch:
        path = scratch / "kernel.cubin"
        path.write_bytes(cubin)
        waiting, seen = {symbol}, {symbol}
        while waiting:
            listing = _disassemble(path, sorted(indices[name] for name in waiting))
            functions += read_listing(listing)
            named = {call or address for call, address in _REFERENCE.findall(listing)}
            waiting = (named & indices.keys()) - seen
            seen |= waiting
    if not functions:
        raise UnavailableError(f"nvdisasm listed no instructions for {symbol}")
    if _can_tell_spills(functions, kernel, cubin):
        return functions
    return list(map(_with_unknown_spills, functions))


def _can_tell_spills(functions: list[Function], kernel: Kernel, cubin: bytes) -> bool:
    """Whether spills can be told apart from other uses of local memory in this kernel.

    That is possible if the compiler marked its spill instructions, or if the kernel doesn't spill.
    """
    if any(each.local == "spill" for function in functions for each in function.instructions):
        return True
    return spilled(kernel) == (0, 0) or Cubin(cubin).marks_spills(kernel.symbol or "")


def _with_unknown_spills(function: Function) -> Function:
    marked = (replace(e, local="either") if e.local else e for e in function.instructions)
    return replace(function, instructions=tuple(marked))


def behaviour_of(cubin: Path, kernel: Kernel) -> Behaviour:
    """Disassembles a kernel and its callees, to find recursion, malloc calls and the like.

    If it launches child grids, every kernel in the cubin is included, since any could be the child.
    """
    data = cubin.read_bytes()
    key = hashlib.sha256(data).digest(), kernel.symbol or ""
    if key not in _behaviours:
        _behaviours[key] = _read_behaviour(cubin, data, kernel)
    return _behaviours[key]


def uses_textures(cubin: Path, symbol: str) -> bool:
    """Returns whether a kernel, or a function that it calls, uses a texture or a surface."""
    code = Cubin(cubin.read_bytes())
    indices, reached = code.functions, {symbol, *code.reach(symbol)[0]}
    listing = _disassemble(cubin, [indices[each] for each in reached if each in indices])
    return _TEXTURE_ACCESS.search(listing) is not None


def _read_behaviour(path: Path, data: bytes, kernel: Kernel) -> Behaviour:
    cubin = Cubin(data)
    own = _own_behaviour(path, cubin, [kernel])
    if "launch" not in own.device_calls:
        return own
    # Machine code does not say which kernel is launched, so it may be any in the cubin.
    whole = _own_behaviour(path, cubin, [kernel, *cubin.kernels(str(path))])
    return replace(whole, extern_shared=own.extern_shared)


def _own_behaviour(path: Path, cubin: Cubin, kernels: Sequence[Kernel]) -> Behaviour:
    """Disassembles kernels and their callees, to find recursion, malloc calls and the like.

    Child grids are not followed.
    """
    symbols, indices = {kernel.symbol or "" for kernel in kernels}, cubin.functions
    reaches = list(map(cubin.reach, symbols))
    reached = {name for names, _ in reaches for name in names}
    listing = _disassemble(path, [indices[each] for each in symbols | reached if each in indices])
    calls_a_pointer = any(by_pointer for _, by_pointer in reaches)
    calls_a_pointer |= bool(_CALL_BY_REGISTER.search(listing))
    recurses = any(callee.recursive for kernel in kernels for callee in kernel.callees)
    is_undetermined = any(kernel.stack_undetermined for kernel in kernels)
    hazards: dict[StackHazard, object] = {
        "recursion": recurses or (is_undetermined and not calls_a_pointer),
        "indirect calls": calls_a_pointer,
        # ptxas moves the stack pointer in the same way for some recursion.
        "alloca": not (recurses or calls_a_pointer) and _ALLOCA.search(listing),
    }
    return Behaviour(
        tuple(name for name, found in hazards.items() if found),
        device_calls(sorted(reached)),
        extern_shared=kernels[0].shared == 0 and bool(_SHARED_ACCESS.search(listing)),
    )


def _disassemble(cubin: Path, indices: list[int]) -> str:
    from cuda import pathfinder  # slow to import, and most runs disassemble nothing

    program = pathfinder.find_nvidia_binary_utility("nvdisasm")
    if program is None:
        raise UnavailableError("nvdisasm is missing; reinstall cudascope, which includes it")
    wanted = ",".join(map(str, indices))
    # Don't add --no-dataflow, which would hide the annotations on spill instructions.
    options = ["--print-code", "--print-line-info-inline"]
    arguments: list[str | Path] = [*options, "--cuda-function-index", wanted, cubin]
    done = processes.run([program, *arguments])
    # The packaged nvdisasm refuses code older than sm_75, so try the one on PATH.
    if done.exit_code and (own := shutil.which("nvdisasm")):
        done = processes.run([own, *arguments])
    if done.exit_code:
        said = done.output.strip().rpartition("\n")[2]
        raise UnavailableError(f"nvdisasm could not read the kernel's code: {said}")
    if len(done.output) >= processes.MAX_KEPT_OUTPUT:
        raise BadInputError("the kernel's code is too long to read: its listing is over 64 MiB")
    return done.output
