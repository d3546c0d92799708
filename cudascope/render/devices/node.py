"""Draws the live state of this machine's GPUs, and the processes on them."""

from collections.abc import Callable, Sequence

from rich.cells import cell_len
from rich.text import Text

from cudascope.model.hardware.gpu import SAMPLE_SECONDS, GpuProcess, GpuStatus
from cudascope.model.sizes import GIB, format_size
from cudascope.render.charts import bar, history_chart
from cudascope.render.words import counted

WIDE = 70  # from this width, there is room for every column

_SMALLEST_GRAPH = 8
_Samples = list[float | None]


def _memory(status: GpuStatus) -> _Samples:
    total, used = status.gpu.memory, (each.memory_used for each in status.history)
    return [size / total if total and size is not None else None for size in used]


def _load(status: GpuStatus) -> _Samples:
    return [each.utilisation and each.utilisation / 100 for each in status.history]


def _figure(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _memory_figure(status: GpuStatus, digits: int = 1) -> str:
    used = status.usage.memory_used
    shown = "?" if used is None else f"{used / GIB:.{digits}f}"
    return f"{shown}/{(status.gpu.memory or 0) / GIB:.0f}"


def _load_figure(status: GpuStatus) -> str:
    return "?" if status.usage.utilisation is None else f"{status.usage.utilisation}%"


def _power(status: GpuStatus) -> str:
    return f"{_figure(status.sensors.watts)}/{_figure(status.sensors.watts_limit)} W"


def _graph(samples: _Samples, width: int, *, live: bool) -> Text:
    if live:
        return history_chart(samples, width)[0]
    return Text(" " * width) if samples[-1] is None else bar(samples[-1], width)


def _joined(lines: Sequence[Text]) -> Text:
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)


def gauges(status: GpuStatus, width: int, *, live: bool = True) -> Text:
    """Draws two one-line gauges, for a GPU's memory use and its load.

    They are history charts if `live`, and otherwise bars.
    """
    figures = f"{_memory_figure(status)} GiB", _load_figure(status)
    room = len(f"{(status.gpu.memory or 0) / GIB:.0f}") * 2 + len("./0 GiB")
    span = max(1, width - room - len("memory  "))
    return _joined(
        [
            Text.assemble((name, "dim"), _graph(samples, span, live=live), f" {figure:>{room}}")
            for name, samples, figure in zip(
                ("memory ", "busy   "), (_memory(status), _load(status)), figures, strict=True
            )
        ]
    )


def tall_gauges(status: GpuStatus, width: int, height: int) -> Text:
    """Draws a GPU's memory and load as two history charts side by side."""
    span = (width - 3) // 2
    ago = f"{span * SAMPLE_SECONDS} s ago"
    charts = [
        [
            Text.assemble((name, "dim"), (figure.rjust(span - len(name)), "bold")),
            *history_chart(samples, span, height),
            Text(ago + "now".rjust(span - len(ago)), "dim"),
        ]
        for name, samples, figure in (
            (f"GPU {status.gpu.ordinal} memory", _memory(status), f"{_memory_figure(status)} GiB"),
            (f"GPU {status.gpu.ordinal} busy", _load(status), _load_figure(status)),
        )
    ]
    return _joined([Text("   ").join(pair) for pair in zip(*charts, strict=True)])


def sensor_lines(status: GpuStatus, width: int) -> Text:
    now = status.sensors
    clocks = f"{_figure(now.sm_clock_mhz)} MHz"
    if width >= WIDE:
        clocks = f"SM clock {clocks} · memory clock {_figure(now.memory_clock_mhz)} MHz"
    line = Text(f"{clocks} · {_power(status)} · {_figure(now.celsius)}°C")
    if now.sm_clock_mhz is None and now.watts is None and now.celsius is None:
        line = Text("clocks, power, heat: unknown", "dim")
    if now.throttled_by:
        line.append(f"\n! throttled: {', '.join(now.throttled_by)}", "yellow")
    return line


def summary_line(status: GpuStatus) -> Text:
    """Draws one line with any throttling, the temperature, the power and the process count."""
    now, said = status.sensors, []
    if now.throttled_by:
        said.append(Text(f"! throttled: {', '.join(now.throttled_by)}", "yellow"))
    if now.celsius is not None or now.watts is not None:
        said.append(Text(f"{_figure(now.celsius)}°C · {_figure(now.watts)} W"))
    if status.processes is None:
        said.append(Text("processes: unknown", "dim"))
    elif status.processes:
        said.append(Text(counted(len(status.processes), "process", "processes")))
    else:
        said.append(Text("no processes", "dim"))
    return Text(" · ", no_wrap=True, overflow="ellipsis").join(said)


def _column(title: str, cells: Sequence[Text], *, right: bool = False) -> list[Text]:
    """Returns a table column: the title and then the cells, all padded to one width."""
    column = [Text(title, "dim"), *cells]
    width = max(cell.cell_len for cell in column)
    for cell in column:
        cell.align("right" if right else "left", width)
    return column


def _across(columns: Sequence[Sequence[Text]], gap: int) -> list[Text]:
    """Joins columns into lines."""
    return [Text(" " * gap).join(cells) for cells in zip(*columns, strict=True)]


def gpu_table(
    node: Sequence[GpuStatus], width: int, target: int | None = None, *, live: bool = True
) -> Text:
    """Draws a table with a row for each GPU. The graphs fill whatever width the numbers leave."""
    wide = width >= WIDE
    gap = 2 if width >= WIDE + 30 else 1

    def column(title: str, cell: Callable[[GpuStatus], str], *, right: bool = True) -> list[Text]:
        return _column(title, [Text(cell(each)) for each in node], right=right)

    numbers = [
        Text(f"▸{n}", "bold cyan") if (n := each.gpu.ordinal) == target else Text(str(n))
        for each in node
    ]
    throttles = [", ".join(each.sensors.throttled_by or ()) for each in node]
    marks = [Text(f"! {why}" if wide else "!", "yellow") if why else Text() for why in throttles]
    before = [_column("GPU" if wide else "", numbers, right=True)]
    memory = column("GiB", lambda each: _memory_figure(each, digits=1 if wide else 0))
    after = [_column("", [Text(_load_figure(each).rjust(4)) for each in node])]
    if wide:
        before.append(column("", lambda each: each.gpu.name.removeprefix("NVIDIA "), right=False))
    lesser = [
        column("temp", lambda each: f"{_figure(each.sensors.celsius)}°C"),
        column("power", _power),
        column("SM MHz", lambda each: _figure(each.sensors.sm_clock_mhz)),
    ]
    last = [_column("throttled" if wide else "", marks)] if any(throttles) else []
    spare = width - sum(each[0].cell_len + gap for each in (*before, memory, *after, *last)) - gap
    for each in lesser:
        if spare - each[0].cell_len - gap >= 2 * _SMALLEST_GRAPH:
            spare -= each[0].cell_len + gap
            after.append(each)
    span = max(len("memory"), spare // 2)
    graphs = [
        _column(title, [_graph(samples(each), span, live=live) for each in node])
        for title, samples in (("memory", _memory), ("busy", _load))
    ]
    return _joined(_across([*before, graphs[0], memory, graphs[1], *after, *last], gap))


def process_table(node: Sequence[GpuStatus], width: int, most: int | None = None) -> Text:
    """Lists the processes on these GPUs in at most `most` rows, with cudascope's own first."""
    found = [(each.gpu.ordinal, process) for each in node for process in each.processes or ()]
    found.sort(key=lambda each: not each[1].ours)
    shown = found if most is None or len(found) <= most else found[: most - 1]
    lines = _process_rows(shown, width, numbered=len(node) > 1) if shown else []
    if hidden := len(found) - len(shown):
        lines.append(Text(f"{hidden:,} more processes · z zooms", "dim"))
    if any(process.ours is None for _, process in shown):
        lines.append(Text("?: not visible in this container", "dim"))
    if silent := [str(each.gpu.ordinal) for each in node if each.processes is None]:
        where = f" on GPU {', '.join(silent)}" if len(node) > 1 else ""
        lines.append(Text(f"processes{where}: unknown", "dim"))
    return _joined(lines or [Text("no processes", "dim")])


def _process_rows(
    found: Sequence[tuple[int | None, GpuProcess]], width: int, *, numbered: bool
) -> list[Text]:
    wide, processes = width >= WIDE, [process for _, process in found]

    def column(title: str, cell: Callable[[GpuProcess], str], *, right: bool = False) -> list[Text]:
        cells = [Text(cell(each), "green" if each.ours else "") for each in processes]
        return _column(title, cells, right=right)

    def owner(process: GpuProcess) -> str:
        user = process.user or "?"
        if process.ours:
            return f"{user} (ours)" if wide else "(ours)"
        return user if wide or cell_len(user) <= 8 else f"{user[:7]}…"

    pids = column("pid", lambda each: str(each.pid), right=True)
    names, users = column("process", lambda each: each.name or "?"), column("user", owner)
    sizes = column(
        "memory", lambda each: "?" if each.memory is None else format_size(each.memory), right=True
    )
    columns = [pids, names, users, sizes]
    if not wide:
        room = width - sum(each[0].cell_len + 1 for each in (pids, users, sizes))
        for name in names:
            name.rstrip()
            name.truncate(max(1, room), overflow="ellipsis", pad=True)
    if numbered:
        columns.insert(0, _column("GPU", [Text(str(n)) for n, _ in found], right=True))
    heading, *rows = _across(columns, gap=2 if wide else 1)
    return [heading, *rows] if wide else rows
