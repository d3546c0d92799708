"""Says whether a kernel got faster or slower between two runs of a program."""

import math
from collections.abc import Sequence

from cudascope.model.kernels.kernel import Kernel, Use
from cudascope.model.launches.spread import Spread

# A run gives each kernel's total time but no spread, so the noise has to be assumed. It is a share
# of the time, for the GPU's clocks and caches, plus a jitter that many launches average out.
_NOISE_SHARE = 0.1
_JITTER_MS = 0.002


def slowdown(now_ms: float, then_ms: float, launches: int) -> float | None:
    """Returns `now_ms` / `then_ms`, or None if the two times differ by no more than noise.

    Each time is a mean over at least `launches` launches. More launches make the noise threshold
    lower.
    """
    faster, slower = sorted((now_ms, then_ms))
    noise = faster * _NOISE_SHARE + _JITTER_MS / math.sqrt(launches)
    return now_ms / then_ms if faster > 0 and slower - faster > noise else None


def timed_before(use: Use) -> Use | None:
    """Returns the kernel's `Use` from the previous run, if that run and this one both timed it."""
    earlier = use.before.use if use.before else None
    return earlier if earlier and earlier.launch_ms and use.launch_ms else None


def _measured_slowdown(now: Spread, then: Spread) -> float | None:
    return now.median_ms / then.median_ms if then.median_ms and now.differs_from(then) else None


def slowdown_of(kernel: Kernel) -> float | None:
    """Returns how much slower the kernel ran than in the previous run: 2.0 means twice as slow.

    Returns None if the difference is only noise, or if a time is unknown or out of date.
    """
    use = kernel.use
    if use is None or use.is_old or (earlier := timed_before(use)) is None:
        return None
    if use.timing and earlier.timing:
        return _measured_slowdown(use.timing, earlier.timing)
    launches = min(use.timed_launches, earlier.timed_launches)
    return slowdown(use.launch_ms or 0, earlier.launch_ms or 0, launches)


def total_ms(launched: Sequence[Kernel]) -> float | None:
    """Returns the GPU time of a run's kernels, or None if a launch was refused or not timed."""
    uses = [kernel.use for kernel in launched if kernel.use]
    if not uses or any(use.refused or use.timed_launches < use.launches for use in uses):
        return None
    return sum(use.gpu_ms or 0 for use in uses)


def total_slowdown(later: Sequence[Kernel], earlier: Sequence[Kernel]) -> float | None:
    """Returns the later run's total GPU time divided by the earlier run's.

    Returns None if either time is unknown, or if the difference is within the noise.
    """
    timings = [each.use.timing for each in (*later, *earlier) if each.use and each.use.timing]
    if len(timings) == 2:  # each run timed just one launch, repeated, so its spread is known
        return _measured_slowdown(*timings)
    now, then = total_ms(later), total_ms(earlier)
    return None if now is None or then is None else slowdown(now, then, launches=1)
