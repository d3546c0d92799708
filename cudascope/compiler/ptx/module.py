"""Parses a PTX module into its functions, its call graph and its kernels' launch bounds."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from cudascope.model.hardware.architectures import ptx_target
from cudascope.model.kernels.kernel import (
    Behaviour,
    DeviceCall,
    LaunchBounds,
    StackHazard,
    reachable,
)

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
_HEADER = re.compile(
    r"^[ \t]*(?:\.(?:visible|weak|extern)\s+)?\.(?P<kind>entry|func)\s*"
    r"(?:\.attribute\((?:[^()]|\([^()]*\))*\)\s*)?(?:\((?P<result>[^)]*)\)\s*)?"
    r"(?P<symbol>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?"
    r'(?P<directives>(?:\.pragma\s*"[^"]*"\s*;|[^{;])*)(?P<opener>[{;]|\Z)',
    re.M,
)
_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?([\w$%]+)")
_ADDRESS = re.compile(r"\bmov\.[ub]64\s+[\w%]+\s*,\s*([A-Za-z_$][\w$]*)\s*;")
_INITIALISER = re.compile(r"^[^\n=]*\.(?:global|const)\b[^\n=]*=([^;]*);", re.M)
# PTX spells a string literal as a list of byte values: 37 is "%" and 115 is "s".
_STRING_FORMAT = re.compile(r"\$str[\w$]*\[\d+\] = \{[^}]*?\b37, (?:(?:4[2-689]|5[0-7]), )*115\b")
_EXTERN_SHARED = re.compile(r"\.extern\s+\.shared\b[^;\[]*?([\w$]+)\s*\[\s*\]")
_PARAMETER = re.compile(r"\.[bsuf](\d{1,3})\b[^,\[]*(?:\[(\d{1,18})\])?")

# The device runtime's entry points, under every spelling that nvcc gives them.
COPY = re.compile(r"(?:__cudaCDP2|cuda)Mem(?:cpy|set)(?:[23]D)?Async(?:_ptsz)?")  # runs as a grid
LAUNCH = re.compile(rf"(?:__cudaCDP2|cuda)LaunchDevice(?:V2)?(?:_ptsz)?|{COPY.pattern}")
PARAMETER_BUFFER = re.compile(r"(?:__cudaCDP2|cuda)GetParameterBuffer(?:V2)?")
MALLOC = re.compile(r"malloc|__nv_aligned_device_malloc(?:_impl)?")
RUNTIME_MALLOC = re.compile(r"__cudaCDP2Malloc|cudaMalloc")
FREE = re.compile(r"free")
PRINTF = re.compile(r"vprintf")
_DEVICE_CALLS: dict[DeviceCall, tuple[re.Pattern[str], ...]] = {
    "launch": (LAUNCH,),
    "malloc": (MALLOC, RUNTIME_MALLOC),
    "printf": (PRINTF,),
}
_SUPPLIED_BY_CUDA = re.compile(r"__.*|cuda[A-Z].*|malloc|free|vprintf")


class Function(Struct, frozen=True):
    symbol: str
    is_kernel: bool
    result_sizes: tuple[int, ...]
    parameter_sizes: tuple[int, ...]
    directives: str
    start: int  # the offset of its header in the text
    opener: int  # the offset of the brace that opens its body, or of a declaration's semicolon
    body: str | None  # None where it is only declared


class Module:
    """A parsed PTX module. `text` is the PTX without its comments."""

    def __init__(self, ptx: str) -> None:
        self.text = _COMMENT.sub(r"\1", ptx)
        self.functions: dict[str, Function] = {}
        headers = list(_HEADER.finditer(self.text))
        ends = [*(header.start() for header in headers), len(self.text)][1:]
        for header, end in zip(headers, ends, strict=True):
            defined = header["opener"] == "{"
            if defined or header["symbol"] not in self.functions:
                self.functions[header["symbol"]] = Function(
                    header["symbol"],
                    header["kind"] == "entry",
                    _sizes(header["result"]),
                    _sizes(header["parameters"]),
                    header["directives"],
                    header.start(),
                    header.start("opener"),
                    self.text[header.end() : end] if defined else None,
                )
        self._calls = {
            symbol: set(_CALL.findall(function.body or ""))
            for symbol, function in self.functions.items()
        }

    @property
    def target(self) -> str | None:
        return ptx_target(self.text)

    @property
    def has_variables(self) -> bool:
        """Whether the module has global variables, in which a launch could leave state behind."""
        declaration = r"^(?:\.\w+[ \t]+)?\.global\b(?![^\n=]*(?:\$str|__unnamed_))"
        return re.search(declaration, self.text, re.M) is not None

    @cached_property
    def prints_strings(self) -> bool:
        """Whether any string literal in the module contains a %s format."""
        return _STRING_FORMAT.search(self.text) is not None

    def bounds(self, kernel: str) -> LaunchBounds:
        most, exact, cluster, rank = (
            _dimensions(self.functions[kernel].directives, name)
            for name in ("maxntid", "reqntid", "reqnctapercluster", "maxclusterrank")
        )
        return LaunchBounds(math.prod(most) if most else None, exact, cluster, rank and rank[0])

    def behaviour(self, kernel: str) -> Behaviour | None:
        """Returns what the kernel and its child grids can do, such as recurse or call malloc.

        Returns None if a call into another file leaves the answer unknown.
        """
        reached = [self.functions[name] for name in {kernel} | self.reach(kernel, children=True)]
        external = [function.symbol for function in reached if function.body is None]
        found: dict[StackHazard, bool] = {
            "recursion": any(self.is_recursive(function.symbol) for function in reached),
            "indirect calls": any(self._calls_indirectly(each.symbol) for each in reached),
            "alloca": any("alloca.u" in (function.body or "") for function in reached),
        }
        hazards = tuple(hazard for hazard, present in found.items() if present)
        # Recursion, an indirect call or alloca makes the stack unbounded, whatever other files do.
        if not hazards and not all(map(_SUPPLIED_BY_CUDA.fullmatch, external)):
            return None
        sizes = self.functions[kernel].parameter_sizes
        return Behaviour(hazards, device_calls(external), sizes, self._uses_extern_shared(kernel))

    def _uses_extern_shared(self, kernel: str) -> bool:
        users = self._extern_shared_users
        return bool(users) and not users.isdisjoint({kernel} | self.reach(kernel))

    @cached_property
    def _extern_shared_users(self) -> set[str]:
        if not (arrays := "|".join(map(re.escape, _EXTERN_SHARED.findall(self.text)))):
            return set()
        # A function's `body` runs up to the next function, so it may hold the array's declaration.
        # A name followed by `[` is taken to be that declaration, and not a use.
        use = re.compile(rf"(?<![\w$%.])(?:{arrays})(?![\w$]|\s*\[)")
        return {name for name, each in self.functions.items() if use.search(each.body or "")}

    def is_recursive(self, symbol: str) -> bool:
        return symbol in self._recursive

    def reach(self, symbol: str, *, children: bool = False, indirect: bool = True) -> set[str]:
        """Returns the functions that `symbol` calls, directly or through others.

        With `children`, the kernels that it may launch are included. With `indirect`, so are the
        functions that it may call through a pointer.
        """

        def following(caller: str) -> set[str]:
            called = self._calls[caller] & self.functions.keys()
            if indirect and self._calls_indirectly(caller):
                called |= self._address_taken
            if children:
                called |= self._kernels_named_in[caller]
            if children and LAUNCH.fullmatch(caller):
                called |= self._kernels_behind_pointers
            return called

        return reachable(symbol, following)

    def _calls_indirectly(self, symbol: str) -> bool:
        return not self._calls[symbol] <= self.functions.keys()

    @cached_property
    def _recursive(self) -> set[str]:
        return {name for name in self.functions if name in self.reach(name, indirect=False)}

    @cached_property
    def _address_taken(self) -> set[str]:
        return self._defined([*self._names_in_tables, *_ADDRESS.findall(self.text)], kernels=False)

    @cached_property
    def _kernels_named_in(self) -> dict[str, set[str]]:
        return {
            symbol: self._defined(_ADDRESS.findall(function.body or ""), kernels=True)
            for symbol, function in self.functions.items()
        }

    @cached_property
    def _kernels_behind_pointers(self) -> set[str]:
        """Returns the kernels whose addresses are stored, as in a table of function pointers.

        Any child launch in the module might start one of these kernels.
        """
        kept = self._defined(self._names_in_tables, kernels=True)
        for symbol, function in self.functions.items():
            body = function.body or ""
            kept |= {name for name in self._kernels_named_in[symbol] if _keeps_address(body, name)}
        return kept

    @cached_property
    def _names_in_tables(self) -> list[str]:
        """The names in the initialisers of global variables, such as tables of functions."""
        return re.findall(r"[A-Za-z_$][\w$]*", " ".join(_INITIALISER.findall(self.text)))

    def _defined(self, names: Iterable[str], *, kernels: bool) -> set[str]:
        known = self.functions.keys() & names
        return {name for name in known if self.functions[name].is_kernel == kernels}

    def with_directives(self, directives: dict[str, str]) -> str:
        """Returns the PTX with new directives on some kernels, given as {symbol: ".maxnreg 32"}.

        Those kernels lose their old .maxntid, .maxnreg and .minnctapersm directives.
        """
        text = self.text
        chosen = sorted((self.functions[name] for name in directives), key=lambda f: -f.opener)
        for kernel in chosen:
            kept = re.sub(r"\.(?:maxntid|maxnreg|minnctapersm)[\s\d,]+", "", kernel.directives)
            before = text[: kernel.opener - len(kernel.directives)]
            text = f"{before}{kept}\n{directives[kernel.symbol]}\n{text[kernel.opener :]}"
        return text


def device_calls(symbols: Sequence[str]) -> tuple[DeviceCall, ...]:
    """Returns which device-side calls (child launch, malloc, printf) are among these symbols."""
    return tuple(
        call
        for call, patterns in _DEVICE_CALLS.items()
        if any(pattern.fullmatch(symbol) for pattern in patterns for symbol in symbols)
    )


def _keeps_address(body: str, kernel: str) -> bool:
    """Whether the PTX function `body` may store the address of `kernel`.

    Passing the address as a call's argument doesn't count as storing it.
    """
    registers = re.findall(rf"\bmov\.[ub]64\s+([\w%]+)\s*,\s*{re.escape(kernel)}\s*;", body)
    uses = re.findall(rf"^.*(?:{'|'.join(registers)})\b.*$", body, re.M)
    return any("st.param" not in use and kernel not in use for use in uses)


def _sizes(parameters: str | None) -> tuple[int, ...]:
    found = _PARAMETER.findall(parameters or "")
    return tuple(int(bits) // 8 * int(length or 1) for bits, length in found)


def _dimensions(directives: str, name: str) -> tuple[int, int, int] | None:
    """Parses a directive such as `.maxntid 256, 1, 1`. Missing dimensions are 1."""
    found = re.search(rf"\.{name}\s+(\d[\d,\s]*)", directives)
    if found is None:
        return None
    x, y, z = [*map(int, re.findall(r"\d{1,18}", found[1])), 1, 1][:3]
    return x, y, z
