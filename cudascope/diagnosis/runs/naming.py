"""Formats the names of launches, copies and source lines for findings and reports."""

from cudascope.model.kernels.names import NAME_WIDTH, fit_name
from cudascope.model.launches.origin import SourceLine
from cudascope.model.launches.run import SeenLaunch
from cudascope.model.launches.shape import describe_shape
from cudascope.model.paths import short_path
from cudascope.model.sizes import format_size


def name_of(seen: SeenLaunch, width: int = NAME_WIDTH) -> str:
    if seen.transfer:
        size = f" of {format_size(seen.transfer.size)}" if seen.transfer.size else ""
        return f"A {seen.transfer.kind}{size}"
    if title := seen.origin.title:  # Thrust's and CUB's own names run to hundreds of characters
        return title
    return fit_name(seen.kernel.symbol, width) if seen.kernel.symbol else "A kernel"


def describe_launch(seen: SeenLaunch) -> str:
    shape = f": {describe_shape(seen.shape)}" if any(seen.shape.block) else ""
    times = f" ({seen.count:,} times)" if seen.count > 1 else ""
    return f"{name_of(seen)}{shape}{times}"


def describe_line(line: SourceLine) -> str:
    return f"{short_path(line.file)}:{line.line}" + (f": {line.text}" if line.text else "")
