"""Reads the tables that Nsight Compute prints as CSV."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.sass import Instruction
from cudascope.model.launches.origin import SourceLine
from cudascope.model.launches.profile import HotSpot, Profile, Stall
from cudascope.readers.call_sites import with_text

_STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
_NOT_STALLS = ("selected",)  # "selected" is the cycle in which a warp issues, so it is no stall
_HOT_SPOTS = 3


def read_metrics(output: str) -> dict[str, float]:
    """Parses the output of `ncu --page raw`, and returns the first kernel's metrics or {}."""
    rows = _table(output, '"ID"')
    metrics = {}
    # The first row holds the units, and has no ID.
    for name, text in next((row for row in rows if row["ID"]), {}).items():
        with suppress(ValueError):
            metrics[name] = float(text.replace(",", ""))
    return metrics


def read_profile(
    metrics: dict[str, float], source_page: str, code: Sequence[Instruction]
) -> Profile:
    """Summarises Nsight Compute's results: throughput, occupancy, top stall and hottest lines.

    `metrics` comes from `read_metrics`, and `source_page` is the output of `ncu --page source`.
    `code` is the kernel's disassembly, which maps instructions to source lines.
    """

    def share(name: str) -> float | None:
        return metrics[name] / 100 if name in metrics else None

    stalls = {found[1]: n for name, n in metrics.items() if (found := _STALL.fullmatch(name))}
    worst = max(stalls.keys() - set(_NOT_STALLS), key=stalls.__getitem__, default=None)
    samples = _samples(source_page)
    return Profile(
        compute=share("sm__throughput.avg.pct_of_peak_sustained_elapsed"),
        memory=share("gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"),
        dram=share("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"),
        occupancy=share("sm__warps_active.avg.pct_of_peak_sustained_active"),
        possible_occupancy=share("sm__maximum_warps_per_active_cycle_pct"),
        waves=metrics.get("launch__waves_per_multiprocessor"),
        stall=Stall(worst, stalls[worst] / sum(stalls.values()))
        if worst and stalls[worst]
        else None,
        hottest=_hottest(samples, {each.address: each.source for each in code}),
        samples=sum(count for _, _, count in samples),
    )


def _table(output: str, first_column: str) -> list[dict[str, str]]:
    """Parses a CSV table in ncu's output, found by the title of its first column."""
    lines = [line for line in output.splitlines() if line.startswith('"')]
    start = next((at for at, line in enumerate(lines) if line.startswith(first_column)), len(lines))
    return list(csv.DictReader(lines[start:], restval=""))


def _samples(source_page: str) -> list[tuple[int, str, int]]:
    """Returns (offset in the kernel, SASS text, sample count) for each profiled instruction."""
    rows = [row for row in _table(source_page, '"Address"') if row["Address"].startswith("0x")]
    return [
        (
            int(row["Address"], 16) - int(rows[0]["Address"], 16),
            " ".join(row["Source"].split()),
            int(row.get("# Samples", "").replace(",", "") or 0),
        )
        for row in rows
    ]


def _hottest(
    samples: list[tuple[int, str, int]], places: dict[int, Place | None]
) -> tuple[HotSpot, ...]:
    totals: Counter[Place | int] = Counter()
    worst: dict[Place | int, str] = {}
    for offset, text, count in sorted(samples, key=lambda each: -each[2]):
        key = places.get(offset) or offset
        totals[key] += count
        worst.setdefault(key, text)
    return tuple(
        HotSpot(
            count / totals.total(),
            with_text(SourceLine(key.file, key.line or 0)) if isinstance(key, Place) else None,
            worst[key],
        )
        for key, count in totals.most_common(_HOT_SPOTS)
        if count
    )
