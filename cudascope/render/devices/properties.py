"""Draws a GPU's properties, starting with its launch limits."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.model.hardware.gpu import Gpu, GpuStatus, Machine, Usage
from cudascope.model.hardware.versions import format_version
from cudascope.model.sizes import KIB, ceil_div, format_size
from cudascope.render.devices import node

Property = tuple[str, str]

_PROPERTY_WIDTH = 38
_WIDEST_NODE = 100


def launch_limits(gpu: Gpu) -> list[Property]:
    arch = gpu.arch
    return [
        ("threads per block", f"{arch.threads_per_block:,}"),
        ("registers per block", f"{arch.registers_per_block:,}"),
        ("registers per thread", f"{arch.registers_per_thread:,}"),
        ("shared per block", format_size(arch.shared_per_block)),
        ("shared with opt-in", format_size(arch.shared_opt_in)),
        ("max block x,y,z", ",".join(map(str, arch.max_block))),
        ("max grid x", f"{arch.max_grid[0]:,}"),
        ("max grid y and z", f"{arch.max_grid[1]:,}"),
        ("threads per SM", f"{arch.threads_per_sm:,}"),
        ("blocks per SM", f"{arch.blocks_per_sm:,}"),
        ("registers per SM", f"{arch.registers_per_sm:,}"),
        ("shared per SM", format_size(arch.shared_per_sm)),
        ("cooperative launch", "yes" if arch.cooperative_launch else "no"),
        ("clusters", "yes" if arch.cluster_launch else "no"),
    ]


def main_limits(gpu: Gpu) -> Text:
    """Draws two lines with the GPU's limits per block: threads, registers and shared memory."""
    arch = gpu.arch
    shared, most = format_size(arch.shared_per_block), format_size(arch.shared_opt_in)
    return Text.assemble(
        ("block  ", "dim"),
        f"{arch.threads_per_block:,} threads, {arch.registers_per_block // KIB}K registers\n",
        ("shared ", "dim"),
        f"{shared}, or {most} with opt-in",
        no_wrap=True,
        overflow="ellipsis",
    )


def attributes(gpu: Gpu) -> list[Property]:
    return [(name.lower().replace("_", " "), _value(name, n)) for name, n in gpu.attributes.items()]


def _value(name: str, number: int) -> str:
    if name.endswith("CLOCK_RATE"):
        return f"{number // 1000:,} MHz"
    if name.endswith("BUS_WIDTH"):
        return f"{number:,} bits"
    sized = ("SHARED_MEMORY_PER", "CACHE_SIZE", "CONSTANT_MEMORY", "WINDOW_SIZE", "ALIGNMENT")
    return format_size(number) if any(part in name for part in sized) else f"{number:,}"


def matching(properties: list[Property], query: str) -> list[Property]:
    """Returns the properties whose names contain every word of `query`."""
    words = query.lower().replace("_", " ").split()
    return [each for each in properties if all(word in each[0].lower() for word in words)]


def property_table(properties: list[Property], *, expand: bool = True) -> Table:
    table = Table.grid(padding=(0, 1), expand=expand)
    table.add_column(style="dim", ratio=1)
    table.add_column(justify="right", no_wrap=True)
    for name, value in properties:
        table.add_row(Text(name), Text(value))
    return table


def property_columns(properties: list[Property], width: int) -> Table:
    """Lays out the properties in as many columns as fit in `width`."""
    count = max(1, width // _PROPERTY_WIDTH)
    tall = ceil_div(len(properties), count)
    columns = Table.grid(padding=(0, 3), expand=True)
    for _ in range(count):
        columns.add_column(ratio=1)
    columns.add_row(*(property_table(properties[n * tall : (n + 1) * tall]) for n in range(count)))
    return columns


def title_line(gpu: Gpu, note: str = "") -> Text:
    """Draws the GPU's name followed by `note`, and its main facts on a second line."""
    facts = [gpu.arch.family] if gpu.name == gpu.arch.name else [gpu.arch.name, gpu.arch.family]
    facts += [f"{gpu.sm_count} SMs"] if gpu.sm_count else []
    facts += [format_size(gpu.memory)] if gpu.memory and gpu.ordinal is None else []
    warning = f"\n{gpu.mismatch}" if gpu.mismatch else ""
    return Text.assemble(
        (gpu.name, "bold"), (note, "yellow"), "\n", " · ".join(facts), (warning, "yellow")
    )


def local_title(gpu: Gpu, width: int, *, numbered: bool) -> Text:
    """Returns a local GPU's name and main facts, shortened if they don't fit in `width`."""
    name = f"{gpu.ordinal}: {gpu.name}" if numbered else gpu.name
    facts = [gpu.arch.name, gpu.arch.family, f"{gpu.sm_count} SMs"]
    if len(" · ".join([name, *facts])) > width:
        del facts[1]
    if len(" · ".join([name, *facts])) > width:
        name = name.replace("NVIDIA ", "")
    warning = f"\n{gpu.mismatch}" if gpu.mismatch else ""
    return Text.assemble((name, "bold"), " · ", " · ".join(facts), (warning, "yellow"))


def versions(machine: Machine, usage: Usage, compilers: list[str]) -> list[Property]:
    found = [("driver", usage.driver_release)] if usage.driver_release else []
    if machine.cuda_driver:
        found.append(("driver supports CUDA", format_version(machine.cuda_driver)))
    return found + [(title.split()[0], title.split()[1]) for title in compilers]


def render_node(statuses: Sequence[GpuStatus], width: int) -> RenderableType:
    """Draws the tables that `devices` prints first: each GPU's current state, and its processes."""
    width = min(width, _WIDEST_NODE)
    table = node.gpu_table(statuses, width, live=False)
    return Group(table, Text(), node.process_table(statuses, width), Text())


def render_properties(gpus: Sequence[Gpu], *, everything: bool) -> Iterator[RenderableType]:
    """Yields a title and a property table for each GPU. Identical GPUs are listed together."""
    alike: dict[tuple[str, tuple[Property, ...]], list[Gpu]] = {}
    for gpu in gpus:
        properties = launch_limits(gpu) + (attributes(gpu) if everything else [])
        alike.setdefault((title_line(gpu).plain, tuple(properties)), []).append(gpu)
    for (_, shared), group in alike.items():
        numbers = ", ".join(str(gpu.ordinal) for gpu in group if gpu.ordinal is not None)
        yield Text(numbers and f"{numbers}: ") + title_line(group[0])
        yield Group(property_table(list(shared), expand=False), Text())


def catalogue_line(gpu: Gpu) -> Text:
    here = "" if gpu.ordinal is None else f"local device {gpu.ordinal}"
    sms = f"{gpu.sm_count} SMs" if gpu.sm_count else ""
    facts = f"{gpu.arch.name:<8}{gpu.arch.family:<11}{sms:>8}  "
    return Text.assemble(f"{gpu.name:<23} ", (facts, "dim"), (here, "green"))
