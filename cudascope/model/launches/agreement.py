"""Decides whether two launches' outputs match, allowing for rounding and run-to-run noise."""

from collections.abc import Iterable, Sequence
from typing import Literal

from cudascope.model.launches.job import Difference

# A difference may be this many times the noise between two launches of the reference.
_NOISE_ALLOWED = 4
# Noise above this many times a type's rounding error is too large to be put down to rounding.
_MOST_NOISE = 100

Check = Literal["reference", "same", "rounding", "unknown", "wrong", "failed", "refused"]
CHECK_ORDER: tuple[Check, ...] = ("same", "rounding", "unknown", "wrong", "failed", "refused")


def worst_of(
    differences: Iterable[Difference], noise: Sequence[Difference], *, has_output: bool
) -> tuple[Check, Difference | None]:
    """Judges how each output buffer differs from a reference launch's, and picks the worst.

    Returns a verdict, such as "rounding" or "wrong", and that buffer's `Difference`. `noise` is how
    the output varied between two runs of the reference launch.
    """
    own = {each.buffer: each for each in noise}
    judged = [(_judge(each, own.get(each.buffer)), each) for each in differences]
    if not judged:
        # No buffer differs. That proves nothing if there was no output to compare.
        return "same" if has_output else "unknown", None
    return max(judged, key=lambda each: CHECK_ORDER.index(each[0]))


def is_within_variation(difference: Difference, noise: Sequence[Difference]) -> bool:
    """Whether a difference in output is only rounding, or the kernel's usual run-to-run noise.

    `noise` is how the output differs between two identical launches.
    """
    own = next((each for each in noise if each.buffer == difference.buffer), None)
    check = _judge(difference, own)
    if own and check == "unknown":
        return difference.count <= _NOISE_ALLOWED * own.count
    return check == "rounding"


def _judge(difference: Difference, noise: Difference | None) -> Check:
    """Classifies one buffer's difference as "rounding", "wrong" or "unknown".

    `noise` is how the same buffer differs between two launches of the reference.
    """
    allowed = difference.rounding
    if noise:
        if noise.error is None or noise.error > _MOST_NOISE * noise.rounding:
            return "unknown"
        allowed = max(allowed, _NOISE_ALLOWED * noise.error)
    return "rounding" if difference.error is not None and difference.error <= allowed else "wrong"
