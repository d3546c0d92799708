"""Says whether a compile's inputs have changed, and whether its outputs were overwritten."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from cudascope.builds import recorder
from cudascope.builds.compiles import Compile
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries import images
from cudascope.system import watch


class Freshness:
    """Checks whether a compile's input files have changed since it ran.

    An instance reads each file only once, so create a new instance to see later edits.
    """

    def __init__(self) -> None:
        self.digests: dict[Path, int | None] = {}
        self.outdated: set[Path] = set()
        self._changed: dict[Compile, str | None] = {}

    def changed_input(self, made: Compile) -> str | None:
        """Returns an input that has changed since the compile's outputs were built, if any."""
        if made not in self._changed:
            self._changed[made] = self._changed_input(made)
        return self._changed[made]

    def stale_compiles(self) -> list[tuple[Compile, str]]:
        """Returns (compile, changed input file) for each compile that was found to be stale.

        It covers only the compiles that were already passed to `changed_input` or `marked`.
        """
        return [(made, changed) for made, changed in self._changed.items() if changed]

    def marked(self, rows: Iterable[tuple[Kernel, list[Compile]]]) -> Iterator[Kernel]:
        """Yields each kernel in `rows`, marked as stale if one of its input files has changed.

        Each row is a kernel and the compiles that made it. A stale kernel's `build.changed_input`
        names the changed file.
        """
        for kernel, compiles in rows:
            changed = next(filter(None, map(self.changed_input, compiles)), None)
            yield kernel.with_build(changed_input=changed) if changed else kernel

    def differing_inputs(self, made: Compile) -> list[str]:
        """Lists the compile's input files whose contents have changed since it read them."""
        paths = {name: Path(name) for name in made.inputs}
        for name, path in paths.items():
            if path not in self.digests:
                self.digests[path] = recorder.digest(name)
        # An input that the build itself deleted doesn't count as changed. Older records have no
        # `absent` list, so for them no missing input counts.
        absent = paths if made.absent is None else made.absent
        now = {name: self.digests[path] for name, path in paths.items()}
        compared = (name for name in paths if now[name] is not None or name not in absent)
        return [name for name in compared if now[name] != made.inputs[name]]

    def _changed_input(self, made: Compile) -> str | None:
        changed = self.differing_inputs(made)
        # If something else has rebuilt the outputs, only the inputs saved since then count.
        if not is_current(made):
            built = max(map(modified, made.outputs))
            changed = [name for name in changed if modified(name) > built]
        self.outdated.update(map(Path, changed))
        return next(iter(changed), None)


def is_current(made: Compile) -> bool:
    """Whether nothing has overwritten the compile's outputs since it ran.

    Always true if the build itself deleted or moved the output.
    """
    return made.is_temporary or not _rewritten(made)


def after_rewrites(made: Compile, before_write: Mapping[Path, int], fresh: Freshness) -> Compile:
    """Updates a compile's record after a later step, such as `strip`, has rewritten its outputs.

    If the device code is unchanged, the record gets the outputs' new timestamps and so stays valid.

    `before_write` maps each file that this build wrote to its previous modification time.
    """
    if made.code is None or is_current(made):
        return made
    if device_code_digest(made.outputs) != made.code:
        return replace(made, code=None)
    # A process that wasn't traced may have recompiled an edit to host code only. The device code
    # would be the same, but the record would be out of date, so it keeps its old timestamps.
    unseen = [
        time
        for path in _rewritten(made)
        if (time := before_write.get(Path(path), modified(path))) != _recorded_time(made, path)
    ]
    changed = fresh.differing_inputs(made) if unseen else []
    if changed and max(map(modified, changed)) <= max(unseen):
        return made
    return replace(made, outputs={path: watch.stamp(Path(path)) for path in made.outputs})


def device_code_digest(paths: Iterable[str]) -> int | None:
    """Returns a checksum of the files' device code, or None if any is not a readable binary."""
    digest = 0
    try:
        for path in paths:
            for image in images(Path(path)):
                digest = zlib.crc32(image.stored.read(), digest)
    except BadInputError:
        return None
    return digest


def modified(path: str) -> int:
    """The file's modification time in nanoseconds, or 0 if it is missing."""
    return (watch.stamp(Path(path)) or (0,))[0]


def _rewritten(made: Compile) -> list[str]:
    """Lists the outputs whose modification time has changed since the compile."""
    times = {path: modified(path) for path in made.outputs}
    return [path for path, time in times.items() if time and time != _recorded_time(made, path)]


def _recorded_time(made: Compile, path: str) -> int:
    return (made.outputs[path] or (0,))[0]
