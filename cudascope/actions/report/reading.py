"""Reads the kernels of a report's targets once, without watching for changes."""

from cudascope.actions.devices import target_gpu
from cudascope.actions.report.feeds.feed import Publish
from cudascope.actions.report.targets import Targets, open_feeds
from cudascope.actions.workbench import Workbench
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.snapshot import Snapshot, merge


def read_report(
    bench: Workbench,
    targets: Targets,
    arch: str | None,
    progress: Publish = lambda _: None,
) -> Snapshot:
    """Reads all the targets into one snapshot, compiling sources for `arch`.

    A build command runs as if the user had typed it, with its output on stderr.
    """
    feeds = open_feeds(bench, targets, arch, attached=True)
    return merge([feed.refresh(progress) for feed in feeds.all])


def read_report_and_gpu(
    bench: Workbench, targets: Targets, named: Gpu | None
) -> tuple[Snapshot, Gpu | None]:
    """Reads the targets, and returns the snapshot and the GPU to judge its kernels on.

    The GPU is None if the user named none and the report needs none.
    """
    # Loading the driver is slow. So look for this machine's GPU only to compile a source, or to
    # judge a kernel of unknown architecture.
    compiles = bool(targets.sources())
    gpu = named or (target_gpu(None, None) if compiles else None)
    report = read_report(bench, targets, gpu.target if gpu else None)
    if not (gpu or compiles) and any(kernel.arch is None for kernel in report.kernels):
        gpu = target_gpu(None, None)
    return report, gpu


def named_gpu(name: str | None, ordinal: int | None) -> Gpu | None:
    """Returns the GPU that --gpu or --device names, or None if neither was given."""
    return None if name is None and ordinal is None else target_gpu(name, ordinal)
