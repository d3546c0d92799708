"""Builds each process's record from the hook's files, while the program runs and after it."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudascope.compiler.build import Build
from cudascope.compiler.ptx.probes import can_measure_stack
from cudascope.diagnosis.errors.codes import cuda_error
from cudascope.gpu.hook.arguments import Passed, read_passed, with_values
from cudascope.gpu.hook.code import ProcessCode, as_launched
from cudascope.gpu.hook.files import LoadedKernel, Log, Refusal, Totals
from cudascope.gpu.hook.layout import WorkKind
from cudascope.gpu.hook.suspects import Suspect, alike_suspects, has_lost_track
from cudascope.gpu.hook.swaps import Swaps
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.conditions import USUAL
from cudascope.model.launches.counters import NO_STACK_PROBE, Counters
from cudascope.model.launches.limits import Limits
from cudascope.model.launches.origin import HostStack, Origin, PassedArgument, SourceLine
from cudascope.model.launches.run import (
    FailedCall,
    LaunchedKernel,
    LimitRecord,
    ProcessRecord,
    SeenLaunch,
    Unobserved,
)
from cudascope.readers.call_sites import (
    is_from_a_template,
    origin_of,
    with_text,
)
from cudascope.system.parallel import in_parallel

_MOST_EXPLAINED = 16  # each suspect, refusal or failed copy takes a run of nvdisasm or addr2line
_FAILED_ASSERT = re.compile(r"^(.+?):(\d+): .*\bblock: \[.*Assertion `.*", re.M)
_NO_TOTALS = "it could not write its records; is the temporary folder full?"
_WHY_UNMARKED = {
    "passive": "CUDASCOPE_PASSIVE is set, so every launch since the last wait is a suspect.",
    "no-room": "Every launch since the last wait is a suspect: telling them apart would shorten "
    "the launch queue, and this driver's can't be enlarged. --locate settles them.",
}
_OWN_PROFILER = "Kernels were timed only until the program started its own profiler."


class Watching(Struct, frozen=True):
    """Options that make the hook record more than it does by default."""

    kernels: bool = False  # time each kernel, and keep every cubin
    locate: Path | None = None  # a file with the symbols whose launches to wait for
    built: Build | None = None  # set if the program is a .cu file: its build without probes


class Records:
    """Reads the files that the hook writes during one run."""

    def __init__(self, folder: Path, asked: Limits, watching: Watching, swaps: Swaps) -> None:
        self.folder, self.asked, self.watching, self.swaps = folder, asked, watching, swaps
        self.built_kernels = watching.built.report.kernels if watching.built else ()
        self._code: dict[Path, ProcessCode] = {}
        self._at_stop: dict[Path, Totals] = {}

    @property
    def has_fault(self) -> bool:
        """Returns whether the hook has finished recording a GPU fault in any process."""
        return (self.folder / "fault").exists()

    def counters(self) -> list[Counters]:
        """Returns each process's probe counts so far."""
        return [each.counters for each in map(Totals.read, self.folder.glob("*.totals")) if each]

    def note_stop(self, *, is_final: bool) -> None:
        """Saves a snapshot of each process's unfinished GPU work.

        Call this when the program is told to stop, since the work may finish before the process
        exits. A snapshot with no running work replaces an earlier one only if `is_final` is set, as
        it is at a timeout.
        """
        for path in self.folder.glob("*.totals"):
            totals = Totals.read(path)
            # Keep the earlier snapshot if a second Ctrl+C finds nothing running any more.
            if totals and (is_final or totals.running or path not in self._at_stop):
                self._at_stop[path] = totals

    def so_far(self) -> tuple[ProcessRecord, ...]:
        """Returns a record of each process while the program is still running.

        To be quick, it skips disassembly and doesn't look up source lines.
        """
        return self._read(explained=False, was_stopped=False, output="")

    def in_full(self, *, was_stopped: bool = False, output: str = "") -> tuple[ProcessRecord, ...]:
        return self._read(explained=True, was_stopped=was_stopped, output=output)

    def _read(
        self, *, explained: bool, was_stopped: bool, output: str
    ) -> tuple[ProcessRecord, ...]:
        logs = [Log(path) for path in self.folder.glob("*.log")]
        logs.sort(key=lambda log: (len(log.rank), log.rank, log.pid))
        ranks = Counter(log.rank for log in logs)
        records = []
        for log in logs:
            path = log.path.with_suffix(".totals")
            if (totals := Totals.read(path)) is None:
                records.append(ProcessRecord(unobserved=Unobserved(why_all=_NO_TOTALS)))
                continue
            code = self._code.setdefault(path, ProcessCode(self.swaps, self.built_kernels))
            at_stop = self._at_stop.get(path) if was_stopped and not log.fault_code else None
            process = _Process(self, log, totals, at_stop, code, explained)
            records.append(process.record(output, shares_rank=ranks[log.rank] > 1))
        return tuple(records)


class _Process(Struct, frozen=True):
    run: Records
    log: Log
    totals: Totals
    at_stop: Totals | None
    code: ProcessCode
    explained: bool

    def record(self, output: str, *, shares_rank: bool) -> ProcessRecord:
        log, built, at_end = self.log, self.run.watching.built, self.at_stop or self.totals
        groups = alike_suspects(log, at_end)
        device = log.devices.get(self._failing_device(groups))
        granted = dict(device.granted) if device else {}
        if "persisting_l2" not in self.run.asked | log.own_limits:
            granted.pop("persisting_l2", None)  # a new context reports 0, not the default
        lacks_stack_probe = built is not None and _lacks_stack_probe(built)
        error_output = self.totals.error_output
        suspects = self._suspects(groups, error_output or output)
        probed = self.run.swaps.stack_probed if self.totals.counters.stack_top else ()
        deep = {each.kernel.symbol for each in suspects if each.kernel.unbounded_stack is not False}
        is_stack_measured = bool(probed) and deep <= {each.symbol for each in probed}
        first_refusal = log.refusals[0].moment if log.refusals else None
        return ProcessRecord(
            pid=log.pid,
            rank=log.rank or None,
            shares_rank=shares_rank,
            gpu=device.gpu if device else None,
            limits=LimitRecord(
                granted=granted,
                refused=log.refused_limits,
                own=log.own_limits,
                refused_own=log.refused_own_limits,
                grown_stack=log.grown_stack,
                free_memory=device.free_memory if device else None,
            ),
            launches=at_end.launches,
            kernels=self._launched(),
            refusals=tuple(map(self._refusal, log.refusals)),
            failed_calls=self._failed_calls(),
            fault=FailedCall(log.fault_code, log.fault_call) if log.fault_code else None,
            failed_at=log.fault_moment or first_refusal,
            stopped=self.at_stop is not None,
            suspects=suspects,
            stack_probed=probed,
            error_output=error_output,
            has_several_streams=log.has_several_streams,
            resting_at=self._resting_at(),
            counters=self.totals.counters if built or log.has_probes else None,
            most_printfs_between_syncs=self.totals.most_printfs_between_syncs,
            prints_strings=self.run.swaps.prints_strings
            or bool(built and built.module and built.module.prints_strings),
            unobserved=Unobserved(
                calls=frozenset(log.unprobed_calls),
                why_unprobed=self._why_unprobed(),
                stack_depth=not is_stack_measured if built is None else lacks_stack_probe,
                work=has_lost_track(log, at_end),
                ending=bool(self.totals.running or self.totals.unpublished),
                events=self.totals.unrecorded + log.unreadable_lines,
                why_all=log.broken,
            ),
            remarks=self._remarks(groups, lacks_stack_probe),
        )

    def _failing_device(self, groups: Sequence[list[Suspect]]) -> int:
        if groups and (self.log.fault_code or self.at_stop):
            return groups[0][0].work.device
        if self.log.refusals:
            return self.log.refusals[0].kernel.device
        return next(reversed(self.log.devices), 0)

    def _gpu_if_several(self, device: int) -> tuple[Gpu | None, int | None]:
        """Returns the GPU and its index for `device`.

        Both are None if the process used only one GPU.
        """
        if len(self.log.devices) < 2 or device not in self.log.devices:
            return None, None
        return self.log.devices[device].gpu, device

    def _origin(self, stack: int, symbol: str | None = None) -> tuple[HostStack, Origin]:
        """Returns the host stack with the id `stack`, and its source lines.

        Both are empty during `Records.so_far`, which skips this slow lookup.
        """
        host = self.log.stacks[stack] if self.explained else HostStack()
        return host, origin_of(host, symbol) if self.explained else Origin()

    def _arguments(
        self, passed: Passed | None, loaded: LoadedKernel | None, host: HostStack, origin: Origin
    ) -> tuple[PassedArgument, ...] | None:
        if not (passed and loaded and loaded.symbol and self.explained):
            return None

        def users_line(stack: int) -> SourceLine | None:
            return next(iter(self._origin(stack)[1].users_lines), None)

        members = self.code.members_of(passed, loaded, self.log, host, origin)
        return with_values(passed, members, users_line)

    def _resting_at(self) -> Origin:
        """Returns the source lines where Python was blocked when the process was told to stop."""
        earlier = [
            stack for at, stack in self.log.rests if self.at_stop and at < self.at_stop.moment
        ]
        return self._origin(earlier[-1])[1] if earlier else Origin()

    def _suspects(self, groups: Sequence[list[Suspect]], output: str) -> tuple[SeenLaunch, ...]:
        log = self.log
        has_failed = self.explained and bool(log.fault_code or self.at_stop)
        is_few = has_failed and len(groups) <= _MOST_EXPLAINED
        failed = _FAILED_ASSERT.search(output) if log.fault_code else None
        source = with_text(SourceLine(failed[1], int(failed[2]))) if failed else None
        passed = read_passed(log.path.with_suffix(".arguments")) if is_few else {}

        def described(alike: list[Suspect]) -> SeenLaunch:
            first, last = alike[0].work, alike[-1].work
            kernel, shape, conditions = Kernel(None), alike[0].shape, USUAL
            if loaded := log.kernels.get(alike[0].kernel):
                read = (
                    self.code.with_behaviour if is_few and log.fault_code else self.code.as_loaded
                )
                kernel = read(loaded, log)
                conditions = as_launched(loaded, shape, log)[1]
            host, origin = log.stacks[alike[0].stack] if has_failed else HostStack(), Origin()
            # A node of a copied graph has no host stack, so use the stack of the graph's launch.
            if is_few:
                host, origin = self._origin(alike[0].stack or first.stack, kernel.symbol)
            is_one_launch = len(alike) == 1 and first.kind == WorkKind.KERNEL
            in_graph = first.kind == WorkKind.GRAPH
            gpu, device = self._gpu_if_several(first.device)
            return SeenLaunch(
                kernel,
                shape,
                count=len(alike),
                conditions=conditions,
                number=first.number if in_graph or not alike[0].transfer else None,
                last_number=last.number if last.number != first.number else None,
                seconds=max(each.work.nanoseconds for each in alike) / 1e9,
                in_graph=in_graph,
                has_lines=has_failed and loaded is not None and self.code.has_lines(loaded, log),
                host=host,
                origin=origin,
                arguments=self._arguments(passed.get(first.number), loaded, host, origin)
                if is_one_launch
                else None,
                assertion=failed[0] if failed else None,
                source=source,
                transfer=alike[0].transfer,
                gpu=gpu,
                device=device,
            )

        return tuple(in_parallel(described, groups) if is_few else map(described, groups))

    def _refusal(self, refusal: Refusal) -> SeenLaunch:
        loaded = refusal.kernel
        read = self.code.as_refused if self.run.watching.kernels else self.code.as_loaded
        shape, conditions = as_launched(loaded, refusal.shape, self.log)
        stack = refusal.stack if refusal.index < _MOST_EXPLAINED else 0
        host, origin = self._origin(stack, loaded.symbol)
        passed = self.log.refused_arguments.get(refusal.index) if stack else None
        gpu, device = self._gpu_if_several(loaded.device)
        return SeenLaunch(
            read(loaded, self.log),
            shape,
            count=self.totals.repeats_of_refusals[refusal.index],
            code=refusal.code,
            conditions=conditions,
            number=refusal.number,
            host=host,
            origin=origin,
            arguments=self._arguments(passed, loaded, host, origin),
            gpu=gpu,
            device=device,
        )

    def _failed_calls(self) -> tuple[FailedCall, ...]:
        """Returns the process's failed CUDA calls.

        Source lines are added only to the first few copies or memsets, and to the last two calls.
        """
        failed = self.log.failed_calls
        # Source lines are slow to look up, so find them only for the first few copies or memsets,
        # and for the last two calls of any kind.
        copies = [stack for call, stack in failed if call.is_transfer][:_MOST_EXPLAINED]
        wanted = {*copies, *(stack for _, stack in failed[-2:])}
        places = {stack: self._origin(stack) for stack in wanted}
        return tuple(
            replace(call, host=places[stack][0], origin=places[stack][1])
            if stack in places
            else call
            for call, stack in failed
        )

    def _launched(self) -> tuple[LaunchedKernel, ...]:
        shapes, launched = self.totals.shapes, []
        for number, loaded in self.log.kernels.items():
            use = self.totals.use_of(number)
            if use.launches and self.run.watching.kernels:
                stack = use.first_stack if is_from_a_template(loaded.symbol) else 0
                launched.append(
                    LaunchedKernel(
                        self.code.as_compiled(loaded, self.log),
                        use.launches,
                        tuple(sorted(shapes[number], key=lambda each: -each[1])),
                        use.gpu_nanoseconds / 1e6 if use.timed_launches else None,
                        use.timed_launches,
                        self._gpu_if_several(loaded.device)[0],
                        self._origin(stack, loaded.symbol)[1].title if stack else None,
                    )
                )
        return tuple(launched)

    def _why_unprobed(self) -> str | None:
        code = self.log.unswapped_with
        if self.log.why_unmarked == "passive":
            return "CUDASCOPE_PASSIVE is set, so no code gets probes."
        if code is None:
            return self.run.swaps.why_not
        if code == 0:
            return "With probes, a kernel would allow another block size."
        return f"Loading probed code failed with {cuda_error(code).label}."

    def _remarks(self, groups: Sequence[list[Suspect]], lacks_stack_probe: bool) -> tuple[str, ...]:
        remarks = []
        if lacks_stack_probe:
            remarks.append(NO_STACK_PROBE)
        if self.log.why_unmarked and len(groups) > 1 and (self.log.fault_code or self.at_stop):
            remarks.append(_WHY_UNMARKED[self.log.why_unmarked])
        if self.log.has_own_profiler:
            remarks.append(_OWN_PROFILER)
        return tuple(remarks)


def _lacks_stack_probe(built: Build) -> bool:
    """Whether a kernel needs the stack probe, but the build's PTX version is too old for it.

    A kernel needs that probe if its stack size is unknown at compile time, as with recursion.
    """
    needed = any(kernel.unbounded_stack for kernel in built.report.kernels)
    return needed and built.module is not None and not can_measure_stack(built.module)
