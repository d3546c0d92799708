"""Looks up the registers, spills and other figures of the kernels that a process ran.

The figures are those of the original code, without the probes.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cudascope.compiler.loaded_kernels import LoadedKernels
from cudascope.compiler.signatures import has_debug_information
from cudascope.gpu.hook.arguments import Passed, named_members
from cudascope.gpu.hook.files import LoadedKernel, Log, unless_empty
from cudascope.gpu.hook.swaps import Swaps
from cudascope.model.hardware.occupancy import max_threads
from cudascope.model.kernels.kernel import Kernel, LaunchBounds
from cudascope.model.kernels.parameters import Member
from cudascope.model.launches.conditions import USUAL, Conditions
from cudascope.model.launches.origin import HostStack, Origin
from cudascope.model.launches.shape import Shape
from cudascope.readers.call_sites import has_line_table, is_users, source_lines


class ProcessCode:
    """Looks up the figures and cubins of the kernels that one process runs.

    `built` has the program's kernels if cudascope built it from a .cu file, and is empty otherwise.
    """

    def __init__(self, swaps: Swaps, built: Sequence[Kernel]) -> None:
        self._swaps = swaps
        self._built = {kernel.symbol: kernel for kernel in built}
        self._cubins = LoadedKernels()

    def as_loaded(self, loaded: LoadedKernel, log: Log) -> Kernel:
        """Returns a `Kernel` with only the figures that the driver reports. No cubin is read."""
        figures, device = loaded.figures, log.devices.get(loaded.device)
        if figures.registers < 0 or device is None:
            return Kernel(loaded.symbol)
        # A block limit below what the registers allow must come from __launch_bounds__.
        is_bounded = figures.most_threads < max_threads(device.gpu.arch, figures.registers)
        cluster = unless_empty((figures.cluster_x, figures.cluster_y, figures.cluster_z))
        kernel = Kernel(
            loaded.symbol,
            registers=figures.registers,
            shared=figures.shared,
            stack_frame=figures.stack_frame,
            bounds=LaunchBounds(figures.most_threads if is_bounded else None, cluster=cluster),
        )
        return self._swaps.without_probes(kernel)

    def as_compiled(self, loaded: LoadedKernel, log: Log) -> Kernel:
        """Returns the kernel with the compiler's figures, such as spills.

        If the kernel's cubin can't be found, the result has only the driver's figures.
        """
        if built := self._built.get(loaded.symbol):
            return built
        return self._read(log).figures_of(self.as_loaded(loaded, log), loaded.cubins_before)

    def with_behaviour(self, loaded: LoadedKernel, log: Log) -> Kernel:
        """Returns the kernel with its `behaviour`: whether it recurses, calls malloc and so on.

        This may have to disassemble the kernel.
        """
        kernel = self._built.get(loaded.symbol) or self.as_loaded(loaded, log)
        if kernel.behaviour:
            return kernel
        return self._read(log).described(kernel, loaded.cubins_before, Path(log.executable))

    def as_refused(self, loaded: LoadedKernel, log: Log) -> Kernel:
        """Returns the figures of a kernel whose launch the driver refused.

        Registers, shared memory, stack frame and launch bounds come from the driver. The other
        figures, such as spills, come from the compiler.
        """
        compiled = self.as_compiled(loaded, log)
        names = ("arch", "spill_stores", "spill_loads", "callees", "barriers", "constant")
        return replace(self.as_loaded(loaded, log), **{n: getattr(compiled, n) for n in names})

    def has_lines(self, loaded: LoadedKernel, log: Log) -> bool:
        if self._built:  # for a .cu file, cudascope can rebuild with line information
            return True
        return self._read(log).has_lines(self.as_loaded(loaded, log), loaded.cubins_before)

    def cubin_of(self, loaded: LoadedKernel, log: Log) -> Path | None:
        return self._read(log).cubin_of(self.as_loaded(loaded, log), loaded.cubins_before)

    def probed_version_of(self, cubin: Path) -> bytes | None:
        probed = self._swaps.probed_version_of(cubin)
        return probed.read_bytes() if probed else None

    def members_of(
        self,
        passed: Passed,
        loaded: LoadedKernel,
        log: Log,
        host: HostStack,
        origin: Origin,
        more_sources: Sequence[Path] = (),
    ) -> list[Member]:
        """Lists a launch's parameters and their struct members, with names and types.

        Names come from debug information, or else from the user's source files.
        """
        cubin = self.cubin_of(loaded, log)
        debug_cubins = [cubin] if cubin and has_debug_information(cubin.read_bytes()) else []
        with_lines = [Path(path) for path, _ in host.native if has_line_table(path)]
        files = (each.file for each in origin.frames)
        sources = {Path(file) for file in files if is_users(file) and source_lines(file)}
        # Try the kernel's cubin first, and then the host binary that made the launch.
        binaries = [*debug_cubins, *with_lines[:1]]
        return named_members(passed, loaded.symbol or "", binaries, {*sources, *more_sources})

    def _read(self, log: Log) -> LoadedKernels:
        self._cubins.add([self._swaps.original_of(cubin) for cubin in log.cubins])
        return self._cubins


def as_launched(loaded: LoadedKernel, shape: Shape, log: Log) -> tuple[Shape, Conditions]:
    """Returns a launch's shape and conditions, updated with the kernel's attributes.

    For example, `shape.opt_in` is set if the program used cudaFuncSetAttribute to allow the extra
    shared memory that the launch needs.
    """
    figures, device = loaded.figures, log.devices.get(loaded.device)
    if figures.registers < 0 or device is None:
        return shape, USUAL
    most = figures.most_dynamic_shared
    above_default = figures.shared + most - device.gpu.arch.shared_per_block
    conditions = Conditions(
        non_portable_cluster=figures.allows_wide_clusters > 0,
        dynamic_shared_limit=most if above_default else None,
    )
    return replace(shape, opt_in=above_default > 0 and shape.dynamic_shared <= most), conditions
