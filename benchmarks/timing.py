"""Times rivals in turn, so that a busy moment hits them alike."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SCRIPT = Path(sys.executable).with_name("cudascope")
CUDASCOPE = [SCRIPT] if SCRIPT.exists() else [sys.executable, "-m", "cudascope"]


class SkipError(Exception):
    """What a benchmark needs is not here."""


class Median(float):
    """The median of some times, which it keeps for showing their spread."""

    def __new__(cls, times):
        median = super().__new__(cls, statistics.median(times))
        median.times = times
        return median


@dataclass
class Row:
    what: str
    ours: float
    baseline: str
    theirs: float
    most: float  # the target, as the highest ratio of ours to theirs

    def __str__(self):
        ratio = self.ours / self.theirs
        cells = (
            self.what,
            _duration(self.ours),
            _spread(self.ours),
            self.baseline,
            _duration(self.theirs),
            _ratio(ratio),
            f"{_ratio(self.most)}: {'met' if ratio <= self.most else 'missed'}",
        )
        return f"| {' | '.join(cells)} |"


def _duration(seconds):
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def _spread(seconds):
    """Half the range of the runs, as a share of their median. It is empty for a single figure."""
    times = seconds.times if isinstance(seconds, Median) else ()
    return f"±{(max(times) - min(times)) / 2 / seconds:.0%} of {len(times)}" if times[1:] else ""


def _ratio(ratio):
    return f"{1 / ratio:.3g}x faster" if ratio < 0.8 else f"{ratio:.2f}x the time"


def medians(*rivals, runs):
    """Each rival returns the seconds that it took."""
    rounds = [[rival() for rival in rivals] for _ in range(runs)]
    return [Median(times) for times in zip(*rounds, strict=True)]


def timed(*command, codes=(0,), before=lambda: None, **options):
    def run():
        before()
        started = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        done = subprocess.run(list(map(str, command)), **quiet, **options)
        assert done.returncode in codes, done.stderr.decode()
        return time.perf_counter() - started

    return run


def peak_megabytes(*command):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    return os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6


def tool(name):
    if found := shutil.which(name):
        return Path(found)
    raise SkipError(f"{name} is not on PATH")


def forget_cache():
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
