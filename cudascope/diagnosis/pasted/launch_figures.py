"""Finds the block, grid and other launch figures that a program printed near an error.

It reads labelled figures, such as "block=(32, 8)" and "80 registers per thread". It ignores prose
such as "fails with more than 512 threads", which may not describe the launch.
"""

import re

from msgspec import Struct

from cudascope.diagnosis.pasted.patterns import SIZE, fold
from cudascope.model.launches.shape import Dim3
from cudascope.model.sizes import parse_size

_N = r"[0-9]{1,9}(?![0-9]|\.[0-9])"
_DIMS = rf"{_N}(?:(?: ?x ?|, ?){_N}){{1,2}}"
_EXTENT = rf"(?:(?:dim3)?\({_N}(?:, ?{_N}){{0,2}}\)|{_N})"
_IS = r"(?: ?[=:] ?(?:dim3)?[(\[{<]?| ?(?:dim3)?[(\[{<])"
_LAUNCH_WORDS = r"<<<|thread|launch|kernel(?! errors)|(?:block|grid|cluster)dim\b"
_CHEVRONS = rf"<<< ?(?P<grid>{_EXTENT}|[^,<>\n]+), ?(?P<block>{_EXTENT}) ?(?:, ?(?P<shared>{_N}))?"


def _labelled(what: str) -> str:
    """Returns a regex for a size with the label `what`, as in "block (32, 8)" or "grid size: 4".

    A single number matches only in forms such as "grid=4", "grid size: 4" and "gridDim(4)", since
    "block 7" is usually an index.
    """
    label = rf"(?<![a-z])(?<!max[ _])(?<!maximum ){what}"
    return (
        rf"(?<!in )(?<!per ){label}(?:[ _]?(?:dim(?:ension)?s?|size|shape))?"
        rf"(?:{_IS}| (?=[0-9]+x[0-9]+x[0-9]))"
        rf"(?P<dims>{_DIMS})(?![0-9,]*[\])], thread)"
        rf"|{label}(?:[ _]?(?:dim|size){_IS}| ?= ?)(?P<one>{_N})"
    )


_SOURCES = {
    "block": (
        _labelled("block"),
        rf"(?<!max )(?<!max_)(?<!max)(?<!of )threads[ _]?per[ _]?block{_IS}(?P<n>{_DIMS}|{_N})",
    ),
    "grid": (_labelled("grid"),),
    "cluster": (_labelled("cluster"),),
    "shared": (
        r"(?<!max )(?<!max_)(?<!of )(?<!static )(?<![a-z])"
        rf"(?:shared[ _]?mem(?:ory)?|smem|shmem)(?:[ _]?(?:size|bytes))? ?[=:] ?(?P<n>{SIZE})",
        rf"max_?dynamic_?shared_?(?:memory)?_?size(?:_bytes)?, ?(?P<n>{_N})(?= ?\))",
    ),
    "registers": (
        r"(?<![\w.,])(?P<n>[0-9]{1,3}) reg(?:ister)?s(?: per |/| a )thread",
        r"(?:num_?regs|n_regs|reg(?:ister)?s[ _]per[ _]thread) ?[=:] ?(?P<n>[0-9]{1,3})\b",
    ),
}


class LaunchFigures(Struct, frozen=True):
    block: Dim3 | None = None
    grid: Dim3 | None = None
    cluster: Dim3 | None = None
    shared: int | None = None
    registers: int | None = None
    certain: bool = False  # the figures describe a launch, and are within a line of the error


def launch_figures(preceding: str, following: str) -> LaunchFigures:
    """Finds the block, grid, shared memory and other launch figures printed around an error.

    If a figure appears more than once, the value nearest to the error is used.
    """
    text, here = fold(preceding + following), len(preceding)
    candidates = [
        (name, match[match.lastgroup or 0], match.start())
        for name, sources in _SOURCES.items()
        for source in sources
        for match in re.finditer(source, text)
    ]
    candidates += [
        (name, value, match.start())
        for match in re.finditer(_CHEVRONS, text)
        for name, value in match.groupdict().items()
        if value and re.fullmatch(_EXTENT, value)
    ]
    nearest: dict[str, tuple[str, int]] = {}
    for name, value, start in sorted(candidates, key=lambda each: abs(each[2] - here)):
        nearest.setdefault(name, (value, text.count("\n", *sorted((start, here)))))
    sizes = {
        name: parse_size(nearest[name][0]) for name in ("shared", "registers") if name in nearest
    }
    dims = {name: _dim3(value) for name, (value, _) in nearest.items() if name not in sizes}
    # A lone "block" or "grid" may be a matrix's or a model's. So it counts as a launch's only if
    # the lines beside the error have a word such as "launch" or "thread".
    beside = "\n".join(text[:here].split("\n")[-2:]) + "\n".join(text[here:].split("\n")[:2])
    is_launch = not dims or len(dims) > 1 or re.search(_LAUNCH_WORDS, beside) is not None
    return LaunchFigures(
        dims.get("block"),
        dims.get("grid"),
        dims.get("cluster"),
        sizes.get("shared"),
        sizes.get("registers"),
        certain=is_launch and all(lines_away <= 1 for _, lines_away in nearest.values()),
    )


def _dim3(text: str) -> Dim3:
    x, y, z = [*map(int, re.findall("[0-9]+", text.removeprefix("dim3"))), 1, 1][:3]
    return x, y, z
