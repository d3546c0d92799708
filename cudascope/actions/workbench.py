"""Holds what all actions share: a cache of builds, a scratch folder and the worker.

Imports are put off until first use. Each takes 3 to 24 ms, and a report on a log or a binary needs
none.
"""

import threading
import time
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cudascope.compiler.flags import Flags
from cudascope.model.hardware.architectures import ptx_target
from cudascope.model.hardware.gpu import plain_arch
from cudascope.model.launches.launch import Source
from cudascope.system import watch

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from cudascope.actions.kernel.kept_builds import KeptBuilds
    from cudascope.actions.launch.replay import Replay
    from cudascope.compiler.build import Build
    from cudascope.gpu.client import Worker

_BUILDS_KEPT = 64
_PTX_HEADER_SIZE = 16_384


class Workbench:
    def __init__(self, nvcc: str | None = None) -> None:
        self.nvcc = nvcc
        self._builds: dict[tuple[Source, str], tuple[Build, watch.Stamps]] = {}
        self.replays: dict[object, Replay] = {}  # by capture and GPU
        self._building: dict[Source, threading.Lock] = {}

    def __enter__(self) -> "Workbench":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "worker" in vars(self):
            self.worker.close()
        if "scratch" in vars(self):
            from cudascope.system import processes

            with processes.halted():  # a compiler may still be writing there
                self.scratch.cleanup()

    @property
    def holds_gpu(self) -> bool:
        return "worker" in vars(self) and self.worker.has_context

    def release_gpu(self) -> None:
        """Ends the worker, since a user's program may need its memory or exclusive GPU access."""
        if "worker" in vars(self):
            self.worker.release()

    def off_the_gpu(self) -> AbstractContextManager[None]:
        """Returns a context manager that keeps the worker off the GPU for the `with` block.

        On entry, the worker's running kernel is stopped and its GPU memory is freed.
        """
        return self.worker.paused() if "worker" in vars(self) else nullcontext()

    @cached_property
    def scratch(self) -> "TemporaryDirectory[str]":
        from tempfile import TemporaryDirectory

        return TemporaryDirectory(prefix="cudascope-")

    @cached_property
    def worker(self) -> "Worker":
        from cudascope.gpu.client import Worker

        return Worker()

    @cached_property
    def kept_builds(self) -> "KeptBuilds":
        from cudascope.actions.kernel.kept_builds import KeptBuilds

        return KeptBuilds(self)

    def architectures(self, source: Source, target: str | None) -> list[str]:
        """Returns the architectures to compile the source for.

        If the source's flags name any, as with -arch, it returns those. Otherwise it returns
        `target`, or the nearest architecture that the compiler supports.
        """
        from cudascope.compiler.build import choose_compiler, nearest_supported

        named = Flags.parse(source.flags).architectures
        if source.path.endswith(".ptx"):
            target = _target_for_ptx(Path(source.path), target)
        return named or [nearest_supported(choose_compiler(source, self.nvcc), target)]

    def build(self, source: Source, arch: str) -> "Build":
        return self.build_and_stamps(source, arch)[0]

    def last_build(self, source: Source, arch: str) -> tuple["Build", watch.Stamps] | None:
        """Returns (build, stamps) for the source's cached build, or None. It compiles nothing.

        The stamps are the modification times and sizes of the build's input files.
        """
        with self._building.setdefault(source, threading.Lock()):
            return self._builds.get((source, arch))

    def build_and_stamps(self, source: Source, arch: str) -> tuple["Build", watch.Stamps]:
        """Compiles the source, or reuses the cached build if no input file has changed.

        Returns the build, and the input files' times and sizes for detecting later edits.
        """
        from cudascope.compiler.build import build, choose_compiler

        with self._building.setdefault(source, threading.Lock()):
            known = self._builds.pop((source, arch), None)
            if known is None or watch.changed(known[1]):
                started = time.time_ns()
                built = build(source, arch, choose_compiler(source, self.nvcc))
                known = built, watch.stamps_as_of(built.files, started)
            self._builds[source, arch] = known
            for oldest in list(self._builds)[:-_BUILDS_KEPT]:
                self._builds.pop(oldest, None)
            return known


def _target_for_ptx(path: Path, target: str | None) -> str | None:
    """Returns the architecture to compile a PTX file for: normally `target`.

    The file's own architecture is used if `target` is None or lacks only its suffix, as sm_90 does
    for sm_90a.
    """

    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            own = ptx_target(file.read(_PTX_HEADER_SIZE))
    except OSError:
        return target  # the build will report the error
    # Use the file's own architecture if there is no target, or if it is the target plus a suffix,
    # as sm_90a is for sm_90.
    return own if own and target in (None, plain_arch(own)) else target
