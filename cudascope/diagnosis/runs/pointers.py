"""Describes a faulting kernel's pointer arguments, and suggests a fix for an invalid one."""

from cudascope.model.finding import Fix
from cudascope.model.launches.origin import PassedArgument, Pointee
from cudascope.model.paths import short_path
from cudascope.model.sizes import format_size

_MOST_NAMED = 3
_FIXES = {
    "freed": "free that memory only after the launch.",
    "null": "set it first, and check what its allocation returns.",
    "host": "copy the data to memory from cudaMalloc, and pass that.",
    "nowhere": "check where it is set and what is added to it.",
}


def describe_pointee(pointee: Pointee) -> str:
    """Says what a pointer points to, as in "4 MiB that was freed at main.cu:30"."""
    size = format_size(pointee.size or 0)
    into = f"byte {pointee.offset:,} of " if pointee.offset else ""
    if pointee.kind == "freed":
        at = f" at {short_path(pointee.at.file)}:{pointee.at.line}" if pointee.at else ""
        return f"{into}{size} that was freed{at}"
    return {
        "null": "NULL",
        "host": "ordinary host memory",
        "nowhere": "no allocation that the host made with CUDA",
    }.get(pointee.kind, f"{into}{size} of {pointee.kind} memory")


def is_doubtful(argument: PassedArgument) -> bool:
    return argument.points_to is not None and argument.points_to.kind in _FIXES


def fix_for(argument: PassedArgument) -> Fix:
    """Returns the fix for an invalid pointer that the kernel was seen to use."""
    assert argument.points_to is not None
    return Fix(f"The kernel uses {argument.name}, so {_FIXES[argument.points_to.kind]}")


def doubtful_pointers(arguments: tuple[PassedArgument, ...]) -> tuple[list[str], list[Fix]]:
    """Returns lines of evidence and a fix for the pointer arguments that look invalid.

    A pointer looks invalid if it is NULL, or points to freed, host or unallocated memory. It may
    still be harmless: the kernel may not use it, and some GPUs can read host memory.
    """
    doubtful = [
        (each.name, each.points_to) for each in arguments if each.points_to and is_doubtful(each)
    ]
    doubtful.sort(key=lambda each: list(_FIXES).index(each[1].kind))
    evidence = [
        f"{name} is NULL." if to.kind == "null" else f"{name} points to {describe_pointee(to)}."
        for name, to in doubtful[:_MOST_NAMED]
    ]
    return evidence, [
        Fix(f"If the kernel uses {name}, {_FIXES[to.kind]}") for name, to in doubtful[:1]
    ]
