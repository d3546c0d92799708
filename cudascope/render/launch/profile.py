"""Draws a short summary of an Nsight Compute profile, which says why a kernel is slow."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cudascope.model.launches.profile import HotSpot, Profile
from cudascope.model.paths import short_path
from cudascope.render.charts import bar

_BAR_WIDTH = 16
# If compute and memory are both below this fraction of their peaks, the GPU is mostly waiting.
_BUSY = 0.6
_FEW_SAMPLES = 200
_STALLS = {
    "long_scoreboard": "waiting for global or local memory",
    "short_scoreboard": "waiting for shared memory or a special function",
    "barrier": "waiting at __syncthreads",
    "membar": "waiting at a memory fence",
    "wait": "waiting for the previous instruction's result",
    "math_pipe_throttle": "waiting for a busy arithmetic unit",
    "lg_throttle": "queueing too many global or local accesses",
    "mio_throttle": "queueing too many shared accesses or special functions",
    "tex_throttle": "queueing too many texture accesses",
    "not_selected": "ready, while another warp issued",
    "no_instruction": "waiting for an instruction to be fetched",
    "imc_miss": "waiting for constant memory",
    "branch_resolving": "waiting for a branch",
    "drain": "waiting for its stores before it exits",
    "dispatch_stall": "held back by the dispatcher",
    "sleeping": "asleep",
    "gmma": "waiting for a warpgroup's matrix product",
}


def render_profile(profile: Profile) -> RenderableType:
    table = Table.grid(padding=(0, 1))
    for justify in ("left", "left", "right", "left"):
        table.add_column(justify=justify, overflow="fold")

    def gauge(label: str, share: float | None, remark: Text | str) -> None:
        cells = ("", "?") if share is None else (bar(share, _BAR_WIDTH), f"{share:.0%}")
        table.add_row(Text(label, "bold"), *cells, remark)

    dram = "" if profile.dram is None else f"; DRAM is at {profile.dram:.0%}"
    possible = profile.possible_occupancy
    gauge("compute", profile.compute, "of the peak")
    gauge("memory", profile.memory, f"of the peak{dram}")
    gauge(
        "occupancy",
        profile.occupancy,
        "achieved" + (f", of {possible:.0%} possible" if possible else ""),
    )
    if stall := profile.stall:
        meaning = _STALLS.get(stall.reason, "stalled")
        gauge(
            "main stall",
            stall.share,
            Text.assemble(f"of a warp's time is {meaning} ", (f"({stall.reason})", "dim")),
        )
    for at, spot in enumerate(profile.hottest):
        gauge("" if at else "hottest", spot.share, _spot(spot))
    return Group(
        Text(_verdict(profile), "bold"), table, *(Text(each, "dim") for each in _notes(profile))
    )


def _verdict(profile: Profile) -> str:
    if profile.compute is None or profile.memory is None:
        return "The profiler gave no throughput figures."
    if max(profile.compute, profile.memory) >= _BUSY:
        return f"It is limited by {'memory' if profile.memory > profile.compute else 'compute'}."
    if profile.waves is not None and profile.waves < 1:
        return f"Its grid is too small: it fills {profile.waves:.0%} of the GPU."
    return "It is limited by latency: neither compute nor memory is near its peak."


def _spot(spot: HotSpot) -> Text:
    if (line := spot.source) is None:
        return Text(spot.instruction, no_wrap=True, overflow="ellipsis")
    place = f"{short_path(line.file).rpartition('/')[2]}:{line.line}"
    return Text.assemble((place, "cyan"), f"  {line.text or ''}", no_wrap=True, overflow="ellipsis")


def _notes(profile: Profile) -> list[str]:
    notes = []
    if profile.hottest and not any(each.source for each in profile.hottest):
        notes.append("For source lines, build it with -lineinfo, or give its source with --code.")
    if profile.samples < _FEW_SAMPLES:
        notes.append(
            f"The launch is short, so the hottest places rest on {profile.samples} samples."
        )
    if profile.report:
        notes.append(f"Nsight Compute opens the whole report: {profile.report}")
    return notes
