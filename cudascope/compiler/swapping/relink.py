"""Rebuilds a module with probes, without changing which launches the driver accepts.

Relocatable cubins keep their machine code, and are linked with wrappers that count calls. Other
code is compiled again from its PTX.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import msgpack

from cudascope.compiler.nvrtc import link
from cudascope.compiler.ptx import probes
from cudascope.compiler.ptx.module import LAUNCH, Module
from cudascope.compiler.swapping import patches
from cudascope.compiler.swapping.choice import UnprobedError, running_code
from cudascope.compiler.swapping.request import Request, Swap
from cudascope.model.hardware.architectures import architecture_of
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.sizes import round_up
from cudascope.readers.binaries import read_cubin
from cudascope.system import wheels

Part = bytes | Module  # a relocatable cubin, or PTX

_NO_STACK_PROBES = "can't have its stack measured"
_FREE_REGISTERS = 32  # up to here, registers limit neither a block's size nor occupancy
_REGISTER_STEP = 8  # a thread's registers are allocated in these units
_HEADER = ".version 7.0\n.target sm_50\n.address_size 64\n"  # old PTX compiles for every later GPU
_STRING_FORMAT = re.compile(rb"%[-+*.0-9]*s")


def main(path: str) -> None:
    """Reads a `Request` from the file at `path`, and overwrites the file with the answer.

    The answer is the probed code, as a `Swap`, or a string that says why probes can't be added.
    """
    file = Path(path)
    wheels.load_compilers()
    try:
        answer = msgpack.encode(probed_module(msgpack.decode(file.read_bytes(), type=Request)))
    except UnprobedError as error:
        answer = msgpack.encode(str(error))
    file.write_bytes(answer)


def probed_module(request: Request) -> Swap:
    """Rebuilds a module with probes, or raises UnprobedError if that would change how it launches.

    Recursive code also gets probes that measure the stack, where possible.
    """
    if request.recurses:
        with suppress(UnprobedError):
            return _probed(request, stack=True)
    if not request.can_fail_silently:
        raise UnprobedError(_NO_STACK_PROBES)
    return _probed(request, stack=False)


def _probed(request: Request, *, stack: bool) -> Swap:
    arch = architecture_of(request.arch)
    assert arch is not None
    code = running_code(request.fatbins, arch)
    parts: list[Part] = [
        Module(image.read().decode("utf-8", "replace")) if image.kind == "ptx" else image.read()
        for image in code.parts
    ]
    target, options = code.target, [f"-Xptxas={word}" for word in code.ptxas_options]
    original = code.cubin.read() if code.cubin else _linked(parts, target, *options)
    plain = {each.symbol or "": each for each in read_cubin(original)}

    users = [part for part in parts if not _is_device_runtime(part)]
    runtime = [part for part in parts if part not in users]
    recompiled = [part for part in users if isinstance(part, Module)]
    if stack and not (users == recompiled and all(map(probes.can_measure_stack, recompiled))):
        raise UnprobedError(_NO_STACK_PROBES)
    if not recompiled:
        options.append(f"-maxrregcount={_FREE_REGISTERS}")  # for the wrappers
    probed = _linked(
        [*_with_probes(users, request.name, {}, stack=stack), *runtime], target, *options
    )
    if caps := _too_many_registers(plain, probed):
        probed = _linked(
            [*_with_probes(users, request.name, caps, stack=stack), *runtime], target, *options
        )
    # A probed kernel with fewer registers could pass a launch that the original fails.
    fewer = {
        each.symbol: wanted
        for each in read_cubin(probed)
        if each.symbol in plain
        and (wanted := plain[each.symbol].registers or 0) > (each.registers or 0)
    }
    probed = patches.with_registers(probed, fewer)
    kernels = {each.symbol or "": each for each in read_cubin(probed)}
    _require_alike(plain, kernels, recompiled)
    if stack and not _same_frames(plain, kernels):
        raise UnprobedError(_NO_STACK_PROBES)
    if _too_many_registers(plain, probed):
        raise UnprobedError("would need more registers with probes")
    variables = {each.name for each in patches.symbols(original) if each.is_global_variable}
    if variables - {each.name for each in patches.symbols(probed)}:
        raise UnprobedError("would lose variables if it were linked again")
    figures = tuple((kernels[symbol].registers or 0, each) for symbol, each in plain.items())
    return Swap(request.name, probed, original, figures, any(map(_prints_strings, users)), stack)


def _is_device_runtime(part: Part) -> bool:
    """Whether this cubin or PTX module is CUDA's device runtime, which must not get probes."""
    if isinstance(part, Module):
        defined = [name for name, each in part.functions.items() if each.body is not None]
    else:
        defined = [each.name for each in patches.symbols(part) if each.section]
    return any(LAUNCH.fullmatch(name) and "LaunchDevice" in name for name in defined)


def _prints_strings(part: Part) -> bool:
    if isinstance(part, Module):
        return part.prints_strings
    return b"\0vprintf\0" in part and _STRING_FORMAT.search(part) is not None


def _with_probes(
    parts: Sequence[Part], name: str, caps: dict[str, int], *, stack: bool
) -> list[Part]:
    """Adds probes to a module's cubins and PTX, and returns them ready to link.

    It also adds a global variable called `name`, by which the hook recognises the probed module.
    `caps` maps kernel symbols to register limits, which apply only to the PTX.
    """
    cubins = [part for part in parts if isinstance(part, bytes)]
    called = {each.name for cubin in cubins for each in patches.symbols(cubin) if not each.section}
    wrappers, names = probes.wrappers_for(sorted(called))
    probed: list[Part] = [
        patches.with_calls_renamed(part, names)
        if isinstance(part, bytes)
        else Module(probes.instrument(_capped(part, caps), stack=stack))
        for part in parts
    ]
    marker = f"\n.visible .global .u8 {name};\n"
    if not cubins and isinstance(last := probed[-1], Module):
        return [*probed[:-1], Module(last.text + marker)]
    return [*probed, Module(_HEADER + marker + wrappers)]


def _capped(module: Module, caps: dict[str, int]) -> Module:
    """Limits kernels' registers with `.maxnreg`. `caps` has each limit, by kernel symbol."""
    directives = {}
    for symbol in caps.keys() & module.functions.keys():
        if module.functions[symbol].body is not None:
            directives[symbol] = f".maxnreg {caps[symbol]}"
            # `with_directives` removes the kernel's own .maxntid, so put it back.
            if bound := module.bounds(symbol).max_threads:
                directives[symbol] += f" .maxntid {bound}"
    return Module(module.with_directives(directives)) if directives else module


def _linked(parts: Sequence[Part], target: str, *given: str) -> bytes:
    """Links cubins and PTX into one cubin for `target`, with `given` as extra nvJitLink options.

    Any debug or line information in the PTX is kept.
    """
    texts = [part.text for part in parts if isinstance(part, Module)]
    options = [f"-arch={target}", *given]
    if any(re.search(r"\.target[^\n]*\bdebug\b", text) for text in texts):
        options += ["-g", "-O0"]
    elif any(re.search(r"^\s*\.loc\s", text, re.M) for text in texts):
        options += ["-lineinfo"]
    log, cubin = link([each.text if isinstance(each, Module) else each for each in parts], options)
    if cubin is None:
        first = re.search(r"(?im)^.*(?:error|fatal).*", log)
        said = " ".join((first[0] if first else log).split())[:200]
        raise UnprobedError(f"could not be linked with probes by cudascope's nvJitLink: {said}")
    return cubin


def _too_many_registers(plain: dict[str, Kernel], probed: bytes) -> dict[str, int]:
    """Returns a register cap for each kernel whose occupancy the probes could lower.

    `plain` maps each symbol to its kernel without probes. `probed` is the cubin with probes.
    """
    caps = {}
    for kernel in read_cubin(probed):
        if kernel.symbol in plain:
            allocated = round_up(plain[kernel.symbol].registers or 0, _REGISTER_STEP)
            if (kernel.registers or 0) > (cap := max(_FREE_REGISTERS, allocated)):
                caps[kernel.symbol] = cap
    return caps


def _same_frames(plain: dict[str, Kernel], probed: dict[str, Kernel]) -> bool:
    """Whether each kernel with an unbounded stack kept its frame size when probes were added.

    The frames of its callees must be unchanged too.
    """
    for symbol, before in plain.items():
        frames = {callee.symbol: callee.stack_frame for callee in probed[symbol].callees}
        is_alike = before.stack_frame == probed[symbol].stack_frame and all(
            frames.get(callee.symbol) == callee.stack_frame for callee in before.callees
        )
        if before.unbounded_stack and not is_alike:
            return False
    return True


def _require_alike(
    plain: dict[str, Kernel], probed: dict[str, Kernel], recompiled: Sequence[Module]
) -> None:
    """Raises UnprobedError if a kernel would launch differently with probes than without.

    Each kernel must keep its shared memory size and launch bounds. Recursive functions in the
    `recompiled` PTX must also keep their stack frame sizes.
    """
    for symbol, before in plain.items():
        after = probed.get(symbol)
        if after is None or (before.shared, before.bounds) != (after.shared, after.bounds):
            raise UnprobedError("would launch differently with probes")
        frames = {callee.symbol: callee.stack_frame for callee in after.callees}
        for callee in before.callees:
            recurses = any(module.is_recursive(callee.symbol) for module in recompiled)
            if recurses and frames.get(callee.symbol) != callee.stack_frame:
                raise UnprobedError(
                    "recurses, and would need another stack size with probes; add -rdc=true"
                )
