"""The middle and the range of a launch's repeated times."""

from msgspec import Struct


class Spread(Struct, frozen=True):
    median_ms: float
    low_ms: float  # the 10th percentile
    high_ms: float  # the 90th

    def differs_from(self, other: "Spread") -> bool:
        """Whether the two times differ by more than their spreads, and by over 2%."""
        faster, slower = sorted((self, other), key=lambda each: each.median_ms)
        return faster.high_ms < slower.low_ms and faster.median_ms * 1.02 < slower.median_ms
