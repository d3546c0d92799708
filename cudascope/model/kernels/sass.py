"""Data classes for a kernel's SASS instructions, and for opcode count changes between builds."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.names import stable_symbol

# Why an instruction accesses local memory. "local" is an array or a call's frame. "either" means
# unknown, because the compiler doesn't mark its spills.
LocalUse = Literal["spill", "local", "either"]

_OPCODE = re.compile(r"(?:@\S+ )?(\w*)")
_SYMBOL = re.compile(r"(?:_Z|__nv_static_)\w+")


class Instruction(Struct, frozen=True, gc=False):
    address: int  # from the start of its code section
    text: str
    source: Place | None = None
    local: LocalUse | None = None  # why it loads or stores local memory, if it does

    @property
    def opcode(self) -> str:
        """The operation without its predicate and modifiers: LDG for `@P0 LDG.E.64 ...`."""
        found = _OPCODE.match(self.text)
        return found[1] if found else ""


class Function(Struct, frozen=True):
    symbol: str
    instructions: tuple[Instruction, ...]

    @property
    def name(self) -> str:
        """The function's symbol, in a form that stays the same from build to build.

        Path hashes are removed, and so is the `$kernel$` prefix that ptxas may give a callee.
        """
        return stable_symbol(
            self.symbol.rpartition("$")[2] if self.symbol[0] == "$" else self.symbol
        )

    @property
    def code(self) -> str:
        """The instructions as one string, for comparing builds. Hashes in symbols are removed."""
        text = "\n".join(each.text for each in self.instructions)
        return _SYMBOL.sub(lambda found: stable_symbol(found[0]), text)


class Mix(Struct, frozen=True):
    """How many instructions of each opcode some code has."""

    counts: dict[str, int]  # the commonest first
    digest: str  # of the instructions, with their operands and in their order

    @classmethod
    def of(cls, functions: Sequence[Function]) -> "Mix":
        counts = Counter(each.opcode for function in functions for each in function.instructions)
        code = "\n\n".join(sorted(function.code for function in functions))
        return cls(dict(counts.most_common()), hashlib.sha256(code.encode()).hexdigest())

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def since(self, earlier: "Mix") -> dict[str, int]:
        """Returns how each opcode's count has changed since `earlier`, the largest change first.

        Opcodes whose count is the same are left out.
        """
        change = Counter(self.counts)
        change.subtract(earlier.counts)
        ordered = sorted(change.items(), key=lambda item: (-abs(item[1]), item[0]))
        return {opcode: count for opcode, count in ordered if count}


def has_lines(functions: Sequence[Function]) -> bool:
    return any(each.source for function in functions for each in function.instructions)
