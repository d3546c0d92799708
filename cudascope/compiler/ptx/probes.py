"""Rewrites PTX to measure the stack, and to count silent failures such as dropped child grids.

Child launches, allocations and printf calls go through wrappers. The counters are in mapped host
memory, so they outlive a fault. COUNTERS_SYMBOL holds their address.
"""

import re
from collections.abc import Iterable, Sequence

from cudascope.compiler.ptx.module import (
    COPY,
    FREE,
    LAUNCH,
    MALLOC,
    PARAMETER_BUFFER,
    PRINTF,
    RUNTIME_MALLOC,
    Function,
    Module,
)
from cudascope.model.codes import PENDING_EXCEEDED
from cudascope.model.launches.counters import (
    COUNTERS_ADDRESS,
    COUNTERS_SYMBOL,
    STACK_MARKS_SYMBOL,
    offset_of,
)

_PREFIX = "cudascope_"
_GLOBALS = f"""
.weak .global .align 8 .u64 {COUNTERS_SYMBOL} = {COUNTERS_ADDRESS};
.weak .global .align 4 .u32 {STACK_MARKS_SYMBOL}[2];
"""
# Device variables for finding the heap's peak. _HEAP holds the bytes in use and the peak so far.
# _SIZES_TABLE is a hash table of live allocations, from which `free` learns a size. Each entry
# packs a 36-bit address and a 28-bit size, both in 16-byte units.
_HEAP, _SIZES_TABLE = f"{_PREFIX}heap", f"{_PREFIX}sizes"
_TABLE_BITS, _SLOTS_TRIED = 18, 32
_HEAP_GLOBALS = f"""
.weak .global .align 8 .u64 {_HEAP}[2];
.weak .global .align 8 .u64 {_SIZES_TABLE}[{(1 << _TABLE_BITS) + _SLOTS_TRIED}];
"""
_HEADER = re.compile(r"\.version\s+([0-9]+)\.([0-9]+)\s+\.target\s+sm_([0-9]+)")
# A cubin doesn't give the signatures of the functions that it calls, so they are listed here: the
# size of the result, and then of each parameter.
_SIZES = {
    "LaunchDeviceV2": (4, 8, 8),
    "LaunchDevice": (4, 8, 8, 12, 12, 4, 8),
    "GetParameterBufferV2": (8, 8, 12, 12, 4),
    "GetParameterBuffer": (8, 8, 8),
    "MemcpyAsync": (4, 8, 8, 8, 4, 8),
    "Memcpy2DAsync": (4, 8, 8, 8, 8, 8, 8, 4, 8),
    "Memcpy3DAsync": (4, 8, 8),
    "MemsetAsync": (4, 8, 4, 8, 8),
    "Memset2DAsync": (4, 8, 8, 4, 8, 8, 8),
    "Memset3DAsync": (4, 32, 4, 24, 8),
    "Malloc": (4, 8, 8),
    "malloc": (8, 8),
    "free": (0, 8),
    "__nv_aligned_device_malloc": (8, 8, 8),
    "__nv_aligned_device_malloc_impl": (8, 8, 8),
    "vprintf": (4, 8, 8),
}


def can_measure_stack(module: Module) -> bool:
    """Whether the module can use `stacksave`, which needs PTX ISA 7.3 and sm_52."""
    found = _HEADER.search(module.text)
    return found is not None and (int(found[1]), int(found[2])) >= (7, 3) and int(found[3]) >= 52


def instrument(module: Module, *, stack: bool = True) -> str:
    """Returns the module's PTX with probes that count child launches, mallocs and printfs.

    With `stack`, it also adds code that measures the stack's depth.
    """
    wrapped = {
        symbol: (function, counting)
        for symbol, function in module.functions.items()
        if function.body is None and (counting := _counting(function))
    }
    text = _with_stack_marks(module) if stack and can_measure_stack(module) else module.text
    if wrapped:
        call = rf"(\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?)({'|'.join(wrapped)})\b"
        text = re.sub(call, rf"\1{_PREFIX}\2", text)
    declarations = "".join(
        f"{_signature(function, _PREFIX + name)};\n" for name, (function, _) in wrapped.items()
    )
    text = re.sub(r"\.address_size\s+64", rf"\g<0>{_globals(wrapped)}{declarations}", text, count=1)
    text += _peeks(list(wrapped), module)
    return text + "".join(_wrapper(*each, _PREFIX + name) for name, each in wrapped.items())


def wrappers_for(symbols: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Generates PTX wrappers that count calls to functions such as malloc, if among `symbols`.

    Returns the PTX, which has no header, and each wrapper's name by symbol: {"malloc": "Walloc"}.
    """
    text, names = "", {}
    for symbol in symbols:
        if sizes := _SIZES.get(re.sub(r"^(?:__cudaCDP2|cuda)|_ptsz$", "", symbol)):
            result = sizes[:1] if sizes[0] else ()
            function = Function(symbol, False, result, sizes[1:], "", 0, 0, None)
            if counting := _counting(function):
                # The length must stay the same, so that a cubin's symbol can be renamed in place.
                names[symbol] = f"W{symbol[1:]}"
                text += f".extern {_signature(function, symbol)};\n"
                text += f".visible {_wrapper(function, counting, names[symbol])}"
    return f"{_globals(names)}{_peeks(list(names), Module(''))}\n{text}", names


def _globals(wrapped: Iterable[str]) -> str:
    uses_heap = any(
        each.fullmatch(name) for name in wrapped for each in (MALLOC, RUNTIME_MALLOC, FREE)
    )
    return _GLOBALS + (_HEAP_GLOBALS if uses_heap else "")


def _peeks(wrapped: Sequence[str], module: Module) -> str:
    """Returns a PTX declaration of cudaPeekAtLastError, or "" if none needs to be added."""
    # Only a GetParameterBuffer wrapper calls it, to learn why a child launch was refused.
    peeks = {_peek(symbol) for symbol in wrapped if PARAMETER_BUFFER.fullmatch(symbol)}
    missing = sorted(peeks - module.functions.keys())
    return "".join(f"\n.extern .func (.param .b32 code) {peek}();" for peek in missing)


def _add(counter: str, amount: str = "1") -> str:
    """Returns PTX that atomically adds `amount` to the probe counter named `counter`."""
    return f"red.global.add.u64 [%counters+{offset_of(counter)}], {amount};\n"


def _unless(test: str, then: str) -> str:
    """Returns PTX that skips the instructions in `then` if a comparison is true.

    `test` is the comparison, written as the text after `setp.`: "eq.u32 %fine, %result, 0".
    """
    # The barrier makes the count reach the host before the caller can fault, as on a NULL.
    return f"setp.{test};\n@%fine bra DONE;\n{then}membar.sys;\nDONE:\n"


# Records a child grid's shape from GetParameterBufferV2(kernel, grid, block, shared), since the
# launch call itself is not given it.
_CHILD_SHAPE = f"""{{
.reg .b64 %wide, %depth; .reg .b32 %least;
mul.wide.u32 %wide, %a2_0, %a2_4;
cvt.u64.u32 %depth, %a2_8;
mul.lo.u64 %wide, %wide, %depth;
red.global.max.u64 [%counters+{offset_of("child_threads")}], %wide;
cvt.u64.u32 %depth, %a3_0;
setp.eq.u64 %fine, %depth, 0;
@!%fine red.global.max.u64 [%counters+{offset_of("child_shared")}], %depth;
min.u32 %least, %a1_0, %a1_4;
min.u32 %least, %least, %a1_8;
setp.ne.u32 %fine, %least, 0;
setp.ne.and.u64 %fine, %wide, 0, %fine;
@!%fine {_add("empty_children")}}}
"""


# A device-side cudaMemcpyAsync or cudaMemsetAsync runs as a child grid, and returns error 999
# (unknown) if that grid is refused. The runtime chose the grid's shape, so blame the pending limit.
_DROPPED_COPY = f"setp.eq.u32 %fine, %code, 999;\n@%fine mov.b32 %code, {PENDING_EXCEEDED};\n"


def _grow_heap(size: str) -> str:
    """Returns PTX that adds `size` to the heap bytes in use, and updates the recorded peak.

    The peak may be up to 1.6% too high.
    """
    # The peak is in slow host memory. Adding 1/64 to each new peak makes for fewer writes.
    return f"""{{
.reg .b64 %now, %peak, %step; .reg .pred %known;
atom.global.add.u64 %now, [{_HEAP}], {size};
add.u64 %now, %now, {size};
ld.volatile.global.u64 %peak, [{_HEAP}+8];
setp.le.u64 %known, %now, %peak;
@%known bra GROWN;
shr.u64 %step, %now, 6;
add.u64 %now, %now, %step;
atom.global.max.u64 %peak, [{_HEAP}+8], %now;
setp.le.u64 %known, %now, %peak;
sub.u64 %step, %now, %peak;
@!%known {_add("most_allocated", "%step")}GROWN:
}}
"""


def _each_slot(address: str, body: str) -> str:
    """Returns a PTX loop that searches the hash table of allocations for `address`.

    `body` is the PTX to run for each slot. It can use %slot and %key, and branch to FOUND to stop.
    """
    return f"""{{
.reg .b64 %key, %slot, %end, %entry, %units; .reg .pred %is;
setp.eq.u64 %is, {address}, 0;
@%is bra FOUND;
shr.u64 %key, {address}, 4;
shl.b64 %key, %key, 28;
shr.u64 %slot, {address}, 4;
mul.lo.u64 %slot, %slot, 0x9E3779B97F4A7C15;
shr.u64 %slot, %slot, {64 - _TABLE_BITS};
mov.u64 %end, {_SIZES_TABLE};
mad.lo.u64 %slot, %slot, 8, %end;
add.u64 %end, %slot, {8 * _SLOTS_TRIED};
NEXT: .pragma "nounroll";
{body}
add.u64 %slot, %slot, 8;
setp.lt.u64 %is, %slot, %end;
@%is bra NEXT;
FOUND:
}}
"""


# If an allocation finds no free slot, its size is not subtracted when it is freed. Sizes are stored
# modulo 4 GiB.
_REMEMBER_SIZE = _each_slot(
    "%result",
    """shr.u64 %units, %a0_0, 4;
and.b64 %units, %units, 0xFFFFFFF;
or.b64 %entry, %key, %units;
atom.global.cas.b64 %entry, [%slot], 0, %entry;
setp.eq.u64 %is, %entry, 0;
@%is bra FOUND;""",
)
_FORGET_SIZE = _each_slot(
    "%a0_0",
    f"""ld.volatile.global.u64 %entry, [%slot];
xor.b64 %units, %entry, %key;
setp.le.u64 %is, %units, 0xFFFFFFF;
@%is st.volatile.global.u64 [%slot], 0;
mul.lo.s64 %units, %units, -16;
@%is red.global.add.u64 [{_HEAP}], %units;
@%is bra FOUND;""",
)


def _refusal() -> str:
    """Returns PTX that counts a refused child launch. It expects the error code in %code."""
    return (
        _add("launches_refused")
        + f"setp.eq.u32 %fine, %code, {PENDING_EXCEEDED};\n"
        + f"@%fine {_add('launches_over_limit')}"
        + f"@!%fine st.global.u32 [%counters+{offset_of('launch_error')}], %code;\n"
    )


def _peek(symbol: str) -> str:
    """Returns the symbol of cudaPeekAtLastError, with the same version prefix as `symbol`.

    For example, `__cudaCDP2GetParameterBufferV2` gives `__cudaCDP2PeekAtLastError`.
    """
    return f"{symbol.partition('GetParameterBuffer')[0]}PeekAtLastError"


def _counting(function: Function) -> str | None:
    """Returns the PTX that counts a call to `function`, or None if such calls aren't counted.

    The PTX reads the call's result from %result, and its arguments from %a0_0, %a1_0 and so on.
    """
    symbol = function.symbol
    if LAUNCH.fullmatch(symbol):
        refusal = "mov.b32 %code, %result;\n"
        if COPY.fullmatch(symbol):
            refusal += _DROPPED_COPY
        refusal += _refusal()
        return _add("launches") + _unless("eq.u32 %fine, %result, 0", refusal)
    if PARAMETER_BUFFER.fullmatch(symbol):
        # If the parameter buffer is NULL, compiled code skips the launch call. So count it here.
        why = f"{{ .param .b32 why; call (why), {_peek(symbol)}, (); ld.param.b32 %code, [why]; }}"
        refusal = _unless("ne.u64 %fine, %result, 0", f"{why}\n{_add('launches')}{_refusal()}")
        return _CHILD_SHAPE + refusal if symbol.endswith("V2") else refusal
    if MALLOC.fullmatch(symbol):
        asked = _add("mallocs") + _add("malloc_bytes", "%a0_0")
        # Round the size up to a multiple of 16 bytes, to match what `free` will subtract.
        whole = "add.u64 %a0_0, %a0_0, 15;\nand.b64 %a0_0, %a0_0, -16;\n"
        granted = "setp.eq.u64 %fine, %result, 0;\n@%fine mov.b64 %a0_0, 0;\n"
        in_use = whole + granted + _grow_heap("%a0_0") + _REMEMBER_SIZE
        return asked + in_use + _unless("ne.u64 %fine, %result, 0", _add("nulls"))
    if FREE.fullmatch(symbol):
        return _FORGET_SIZE
    if RUNTIME_MALLOC.fullmatch(symbol):
        asked = _add("mallocs") + _add("malloc_bytes", "%a1_0")
        return asked + _grow_heap("%a1_0") + _unless("eq.u32 %fine, %result, 0", _add("nulls"))
    return _add("printfs") if PRINTF.fullmatch(symbol) else None


def _declare(name: str, size: int) -> str:
    return f".param .b{size * 8} {name}" if size <= 8 else f".param .align 4 .b8 {name}[{size}]"


def _signature(function: Function, name: str) -> str:
    sizes = enumerate(function.parameter_sizes)
    parameters = ", ".join(_declare(f"in{index}", size) for index, size in sizes)
    result = "".join(f"({_declare('out', size)}) " for size in function.result_sizes)
    return f".func {result}{name}({parameters})"


def _wrapper(function: Function, counting: str, name: str) -> str:
    """Returns the PTX of a wrapper, called `name`, around `function`.

    The wrapper makes the real call, runs the PTX in `counting` and returns the call's result. For
    `free`, which has no result, it counts before the call.
    """
    loads, declarations, stores = "", "", ""
    for index, size in enumerate(function.parameter_sizes):
        declarations += f"{_declare(f'pass{index}', size)};\n"
        width = 8 if size == 8 else 4
        for at in range(0, size, width):
            register, kind = f"%a{index}_{at}", f".b{width * 8}"
            loads += f".reg {kind} {register};\nld.param{kind} {register}, [in{index}+{at}];\n"
            stores += f"st.param{kind} [pass{index}+{at}], {register};\n"
    passed = ", ".join(f"pass{index}" for index in range(len(function.parameter_sizes)))
    if not function.result_sizes:  # free: count first, since the address may be reused at once
        call = f"{{\n{declarations}{stores}call {function.symbol}, ({passed});\n}}"
        return f"\n{_signature(function, name)}\n{{\n{loads}{counting}{call}\nret;\n}}\n"
    result = f".b{function.result_sizes[0] * 8}"
    return f"""
{_signature(function, name)}
{{
.reg {result} %result; .reg .b64 %counters; .reg .b32 %code; .reg .pred %fine;
{loads}{{
{declarations}.param {result} back;
{stores}call (back), {function.symbol}, ({passed});
ld.param{result} %result, [back];
}}
ld.global.u64 %counters, [{COUNTERS_SYMBOL}];
{counting}st.param{result} [out], %result;
ret;
}}
"""


def _with_stack_marks(module: Module) -> str:
    """Returns the PTX with code that records where the stack starts and how deep it gets.

    Only kernels with an unbounded stack get that code, along with their callees and child kernels.
    """
    marked: set[str] = set()
    for symbol, function in module.functions.items():
        behaviour = module.behaviour(symbol) if function.is_kernel and function.body else None
        if behaviour and behaviour.stack_hazards:
            marked |= {symbol} | module.reach(symbol, children=True)
    low = _stack_mark("stack_low", slot=1, adjust="not.b32 %sp, %sp;")
    pieces, done = [], 0
    for function in sorted(map(module.functions.__getitem__, marked), key=lambda f: f.opener):
        if function.body is not None:
            body = re.sub(r"\balloca\.u\d+[^;]*;", rf"\g<0>{low}", function.body)
            mark = _stack_mark("stack_top", slot=0) if function.is_kernel else low
            pieces += [module.text[done : function.opener + 1], mark, body]
            done = function.opener + 1 + len(function.body)
    return "".join(pieces) + module.text[done:]


def _stack_mark(counter: str, slot: int, adjust: str = "") -> str:
    """Returns PTX that records the stack pointer's maximum in the probe counter named `counter`.

    `adjust` is PTX that is applied to the pointer's value first. To track the minimum instead, pass
    PTX that inverts the bits.
    """
    # The counter is in slow host memory, so a device array also keeps the maximum, at `slot`.
    # Only a thread that raises that maximum writes to the counter.
    record = f"[{STACK_MARKS_SYMBOL}+{4 * slot}]"
    return f"""
{{
.reg .b32 %sp, %seen; .reg .b64 %wide, %counters; .reg .pred %known;
stacksave.u32 %sp;
{adjust}
ld.global.u32 %seen, {record};
setp.le.u32 %known, %sp, %seen;
@%known bra MARKED;
atom.global.max.u32 %seen, {record}, %sp;
setp.le.u32 %known, %sp, %seen;
@%known bra MARKED;
ld.global.u64 %counters, [{COUNTERS_SYMBOL}];
cvt.u64.u32 %wide, %sp;
red.global.max.u64 [%counters+{offset_of(counter)}], %wide;
membar.sys;
MARKED:
}}
"""
