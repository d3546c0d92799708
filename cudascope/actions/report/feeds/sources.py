"""The feed that compiles the user's .cu and .ptx files, and reads their kernels."""

import threading
from pathlib import Path

from msgspec.structs import replace

from cudascope.actions.report.feeds.feed import STOPPED, Publish
from cudascope.actions.workbench import Workbench
from cudascope.compiler.flags import Flags
from cudascope.model.hardware.gpu import plain_arch
from cudascope.model.kernels.kernel import Diagnostic, Kernel
from cudascope.model.kernels.snapshot import Snapshot, merge
from cudascope.model.launches.launch import Source
from cudascope.model.problems import CancelledError, ProblemError, is_cancelled
from cudascope.readers.definitions import Definitions
from cudascope.system import watch
from cudascope.system.parallel import in_parallel


class SourceFeed:
    def __init__(self, bench: Workbench, sources: list[Source], arch: str | None) -> None:
        self.sources = sources
        self.arch = arch
        self._bench = bench
        self._parts: dict[str, Snapshot] = {}
        self._watched: watch.Stamps = {}

    def refresh(self, publish: Publish) -> Snapshot:
        sources, problems = list(self.sources), []
        watched_before = watch.stamps(self._watched)
        self._watched = watch.stamps(Path(each.path) for each in sources if not each.bundled)
        publish(replace(self._merged(sources), activity="compiling"))

        def compile_one(source: Source) -> None:
            try:
                self._compile(source)
            except CancelledError:
                pass
            except ProblemError as problem:  # the other files still get their rows
                problems.append(problem)

        def progress(done: int, total: int) -> None:
            if done < total:
                publish(replace(self._merged(sources), activity="compiling", progress=done / total))

        in_parallel(compile_one, sources, progress)
        if problems:
            raise problems[0]
        if is_cancelled():
            self._watched = watched_before | self._watched
            return merge([self._merged(sources), Snapshot(diagnostics=(STOPPED,), failed=True)])
        return self._merged(sources)

    def wait(self, wake: threading.Event) -> None:
        watch.wait_for_change(self._watched, wake)

    def _merged(self, sources: list[Source]) -> Snapshot:
        return merge([self._parts.get(source.path, Snapshot()) for source in sources])

    def _compile(self, source: Source) -> None:
        """Compiles one file for each of its architectures, and stores the rows."""
        parts = []
        for arch in self._bench.architectures(source, self.arch):
            if is_cancelled():
                return
            built, stamps = self._bench.build_and_stamps(source, arch)
            if not source.bundled:
                self._watched.update(stamps)
            diagnostics = built.report.diagnostics + self._other_arch_note(source, arch)
            parts.append(
                Snapshot(
                    kernels=_with_source(built.report.kernels, source, built.sources),
                    diagnostics=diagnostics,
                    tools=(built.compiler.title,),
                    failed=built.failed,
                )
            )
        part = merge(parts)
        if part.failed:  # the last good rows stay
            last = self._parts.get(source.path, Snapshot()).kernels
            stale = tuple(kernel.with_build(changed_input=source.path) for kernel in last)
            part = replace(part, kernels=stale or part.kernels)
        self._parts[source.path] = part

    def _other_arch_note(self, source: Source, arch: str) -> tuple[Diagnostic, ...]:
        """Returns a note if the compiler lacks the wanted architecture, and used `arch` instead."""
        is_users_choice = arch in Flags.parse(source.flags).architectures
        if self.arch is None or plain_arch(arch) == plain_arch(self.arch) or is_users_choice:
            return ()
        return (
            Diagnostic(
                "info",
                f"the figures were compiled for {arch}, not {self.arch}",
                "Register counts differ between architectures. Name a compiler that has "
                f"{self.arch} with --nvcc.",
            ),
        )


def _with_source(
    kernels: tuple[Kernel, ...], source: Source, files: frozenset[Path]
) -> tuple[Kernel, ...]:
    definitions = Definitions(files)
    return tuple(
        kernel.with_build(source=source, defined_at=definitions.of(kernel.symbol, source.path))
        for kernel in kernels
    )
