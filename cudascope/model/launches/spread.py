"""The median and the spread of a launch's times, over repeated launches."""

from msgspec import Struct


class Spread(Struct, frozen=True):
    median_ms: float
    low_ms: float  # the 10th percentile
    high_ms: float  # the 90th

    def differs_from(self, other: "Spread") -> bool:
        """Whether two timings differ by more than noise.

        Their 10th to 90th percentile ranges must not overlap, and their medians must be over 2%
        apart.
        """
        faster, slower = sorted((self, other), key=lambda each: each.median_ms)
        return faster.high_ms < slower.low_ms and faster.median_ms * 1.02 < slower.median_ms
