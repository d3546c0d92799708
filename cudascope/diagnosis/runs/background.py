"""Defines `Background`, the extra fixes and findings that a caller passes to `judge_run`."""

from msgspec import Struct

from cudascope.model.finding import Finding, Fix
from cudascope.model.launches.shape import Shape


class Background(Struct, frozen=True, kw_only=True):
    # Fixes that the caller offers: search for limits, locate the fault, or raise the timeout.
    tune: Fix | None = None
    locate: Fix | None = None
    more_time: Fix | None = None
    # Known only for a single kernel, whose launch cudascope sets up itself.
    refusal: tuple[Finding, ...] = ()  # why the driver would refuse it, with fixes that apply
    warnings: tuple[Finding, ...] = ()  # reported even if the launch passes
    doubts: tuple[str, ...] = ()  # warnings that its buffers may be too short for the kernel
    nesting: tuple[str, ...] = ()  # what limits the depth of its child grids
    roomier: Shape | None = None  # a shape with more shared memory that cured the fault
