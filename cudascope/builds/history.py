"""Keeps a record, in the cache, of what a project's builds have compiled and written."""

import fcntl
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cudascope.builds.compiles import Compile
from cudascope.builds.freshness import Freshness, after_rewrites, device_code_digest
from cudascope.builds.products import Products
from cudascope.builds.recorder import Stamp
from cudascope.builds.tracing import Trace
from cudascope.model.launches.launch import Source
from cudascope.system.cache import Cache
from cudascope.system.checkout import checkout_root

_VERSIONS_KEPT = 4  # per generated file, since several instances may write it at once
_LOCK_PAUSE = 0.1


class _Saved(Struct):
    compiles: list[Compile] = []
    written: dict[str, list[Stamp]] = {}
    products: dict[str, Products] = {}  # by command


class History:
    """The build history of one checkout, shared by all instances of cudascope that run in it."""

    def __init__(self, folder: Path) -> None:
        self._cache, self._key = Cache(), f"build history 1 {checkout_root(folder)}"
        self._data: bytes | None = None
        self._saved = _Saved()

    def add(
        self, command: str, made: Sequence[Compile], trace: Trace, written: Mapping[Path, Stamp]
    ) -> list[Compile]:
        """Saves one run of a build in the history, and returns all the compiles now on record.

        The `made` argument lists this run's compiles. The `written` argument holds the source files
        that the run generated.
        """
        saved = self._load()
        latest = {output: each for each in made for output in each.outputs}
        earlier = {old.sources: old for old in saved.compiles if old.sources and old.kernels}
        fresh = [
            _with_code(_at_end_of_build(each, trace), earlier)
            for each in dict.fromkeys(latest.values())
        ]
        recompiled = {source.path for each in fresh for source in each.sources}

        def lasts(old: Compile) -> bool:
            """Whether to keep an old compile: this build didn't redo it, and an output remains.

            If the build deleted that compile's outputs as temporary files, its sources are checked
            instead.
            """
            if not old.is_temporary:
                return latest.keys().isdisjoint(old.outputs) and any(
                    map(os.path.exists, old.outputs)
                )
            paths = [source.path for source in old.sources]
            return recompiled.isdisjoint(paths) and any(map(os.path.exists, paths))

        inputs = Freshness()
        compiles = [
            after_rewrites(each, trace.before_write, inputs)
            for each in (*filter(lasts, saved.compiles), *fresh)
        ]
        versions = {path: found for path, found in saved.written.items() if Path(path).exists()}
        for path, stamp in written.items():
            versions[str(path)] = [stamp, *versions.get(str(path), ())][:_VERSIONS_KEPT]
        # Record the new outputs now, since the binaries of a stopped build are never read.
        own = saved.products.get(command, Products())
        own = replace(own, binaries=dict.fromkeys(latest, frozenset()) | own.binaries)
        products = _existing(saved.products | {command: own})
        if written or compiles != saved.compiles or products != saved.products:
            self._save(_Saved(compiles, versions, products))
        return compiles

    def products(self, command: str) -> Products:
        return self._load().products.get(command, Products())

    def set_products(self, command: str, products: Products) -> None:
        if products != self.products(command):
            self._save(replace(self._saved, products=self._saved.products | {command: products}))

    def written(self) -> Mapping[str, Sequence[Stamp]]:
        """Returns the last few versions of each generated source file, by path.

        A version is a `Stamp`: the file's times, size and inode.
        """
        return self._load().written

    @contextmanager
    def building(self) -> Iterator[None]:
        """Holds a shared lock during a build, so that other instances can wait for it."""
        self._load()  # read the history now, since the build may clear the cache
        with self._lock_file().open("r+b") as lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_SH)
            yield

    def wait_for_builds(self, wake: threading.Event) -> None:
        """Blocks until no instance of cudascope is building this checkout, or `wake` is set.

        The history then lists all the files that those builds wrote.
        """
        with self._lock_file().open("r+b") as lock, suppress(OSError):
            while not wake.is_set():
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return
                except BlockingIOError:
                    wake.wait(_LOCK_PAUSE)

    def _lock_file(self) -> Path:
        return self._cache.path(f"{self._key} lock", bytes)

    def _save(self, saved: _Saved) -> None:
        self._saved = saved
        with suppress(UnicodeEncodeError):  # a path that is not UTF-8
            self._data = msgspec.msgpack.encode(saved)
            self._cache.put(self._key, self._data)

    def _load(self) -> _Saved:
        if (data := self._cache.get(self._key)) and data != self._data:
            with suppress(msgspec.DecodeError):  # another release of cudascope wrote it
                self._saved, self._data = msgspec.msgpack.decode(data, type=_Saved), data
        return self._saved


def _at_end_of_build(made: Compile, trace: Trace) -> Compile:
    """Returns the compile record, with the fields filled in that depend on how the build ended.

    For example, `is_temporary` is set if the build deleted the compile's outputs.
    """
    is_temporary = not any(map(os.path.exists, made.outputs))
    is_generated = all(Path(each.path) in trace.written for each in made.sources)
    was_read = any(Path(output) in trace.first_read for output in made.outputs)
    return replace(
        made,
        is_temporary=is_temporary,
        absent=frozenset(filterfalse(os.path.exists, made.inputs)),
        code=device_code_digest(made.outputs) if made.sources else None,
        is_check=is_temporary and is_generated and not was_read,
    )


def _existing(by_command: Mapping[str, Products]) -> dict[str, Products]:
    """Removes deleted files from each build command's `Products`.

    A command with no files left is dropped.
    """
    remaining = {
        command: Products(
            {path: held for path, held in each.binaries.items() if Path(path).exists()},
            frozenset(filter(os.path.exists, each.sources)),
            {path: time for path, time in each.written_unseen.items() if Path(path).exists()},
        )
        for command, each in by_command.items()
    }
    return {command: each for command, each in remaining.items() if each != Products()}


def _with_code(made: Compile, earlier: Mapping[tuple[Source, ...], Compile]) -> Compile:
    """Fills in the kernels of a compile that was served from a compiler cache, such as ccache.

    A cache hit doesn't run ptxas, so the kernels are copied from an earlier compile with the same
    inputs.
    """
    old = earlier.get(made.sources)
    if made.kernels or not old or old.inputs != made.inputs:
        return made
    return replace(made, kernels=old.kernels, defines=old.defines)
