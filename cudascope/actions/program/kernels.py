"""Turns the kernels that a program launched into the rows of a report."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.hardware.compatibility import chosen_code, kernels_for
from cudascope.model.hardware.gpu import Gpu
from cudascope.model.kernels.changes import FIGURES, Baseline, growth
from cudascope.model.kernels.kernel import Kernel, Use
from cudascope.model.kernels.names import stable_symbol
from cudascope.model.launches.conditions import Conditions
from cudascope.model.launches.run import LaunchedKernel, ProcessRecord, SeenLaunch
from cudascope.model.launches.shape import Shape

_REFUSED_GRAPH = "(a graph)"  # the hook records this in place of a symbol
_DRIVERS_FIGURES = (*FIGURES, "cumulative_stack", "callees")
_ACCEPTED = Conditions(non_portable_cluster=True)


class _Seen(Struct):
    gpu: Gpu
    launched: list[LaunchedKernel] = []
    refusals: list[SeenLaunch] = []


def launched_kernels(
    processes: Sequence[ProcessRecord], built: Sequence[Kernel] = ()
) -> tuple[Kernel, ...]:
    """Returns the kernels that `processes` launched, with launch counts and times in `Kernel.use`.

    The counts and times are summed over all processes, but a kernel that ran on two GPU models is
    listed twice. If the program is a .cu file, `built` holds its kernels as compiled without the
    probes.
    """
    seen: dict[tuple[Kernel, str], _Seen] = {}
    known = [*built, *(each.kernel for process in processes for each in process.kernels)]
    plain = {kernel.symbol: kernel for kernel in built}

    def entry(kernel: Kernel, gpu: Gpu) -> _Seen:
        kernel = kernel if kernel.arch else replace(kernel, arch=gpu.arch.name)
        return seen.setdefault((kernel, gpu.name), _Seen(gpu))

    for process in processes:
        if process.gpu is None:
            continue
        for launched in process.kernels:
            entry(launched.kernel, launched.gpu or process.gpu).launched.append(launched)
        for refusal in process.refusals:
            own = refusal.kernel
            if own.symbol not in (None, _REFUSED_GRAPH):
                alike = (
                    each for each in known if each.symbol == own.symbol and _same_figures(each, own)
                )
                kernel = plain.get(own.symbol) or next(alike, own)
                entry(kernel, refusal.gpu or process.gpu).refusals.append(refusal)
    uses = [(kernel, _use(kernel, each)) for (kernel, _), each in seen.items()]
    total_ms = sum(use.all_launches_ms for _, use in uses)

    def with_share(use: Use) -> Use:
        is_known = total_ms and use.launch_ms is not None
        return replace(use, share=use.all_launches_ms / total_ms) if is_known else use

    return tuple(replace(kernel, use=with_share(use)) for kernel, use in uses)


def compared_with(launched: Sequence[Kernel], earlier: Sequence[Kernel]) -> tuple[Kernel, ...]:
    """Pairs each `launched` kernel with the same kernel in an `earlier` run, for comparison.

    Returns copies of the `launched` kernels. In each copy, `use.before` is the kernel from the
    earlier run, or None if that run didn't have it.
    """
    baseline = Baseline(earlier).facing(launched, lambda kernel: kernel.title)
    olds = [baseline.counterpart(kernel) for kernel in launched]
    unchanged = {
        id(old) for old, new in zip(olds, launched, strict=True) if old and not growth(old, new)
    }
    compared = []
    for old, kernel in zip(olds, launched, strict=True):
        if old and id(old) in unchanged and growth(old, kernel):
            old = None  # a new variant, beside the kernel that ran before
        if old and old.use:  # or each run would hold on to all the runs before it
            old = replace(old, use=replace(old.use, before=None))
        compared.append(replace(kernel, use=kernel.use and replace(kernel.use, before=old)))
    return tuple(compared)


def last_timed(launched: Sequence[Kernel]) -> list[Kernel]:
    """Returns the kernels whose times the next run should be compared with.

    These are the `launched` kernels of this run. If this run got no time for a kernel, its record
    from the run before is returned in its place.
    """
    return [
        each.use.before if each.use and each.use.before and not each.use.launch_ms else each
        for each in launched
    ]


def growth_since_last_run(kernel: Kernel) -> dict[str, int] | None:
    """Returns the change in a kernel's registers and other figures since the previous run.

    This is for figures that the driver reported during the run. If the kernel's figures came from a
    build, it returns None, and the caller should compare with the previous build instead.
    """
    use = kernel.use
    if use is None or not (use.from_ptx or (kernel.only_launched and not kernel.log)):
        return None
    return growth(use.before, kernel) if use.before else {}


def with_launched(rows: Sequence[Kernel], launched: Sequence[Kernel]) -> list[Kernel]:
    """Merges the kernels that a program launched into a report's `rows`.

    Each kernel's `use` (its counts and times) goes on the matching row. A kernel with no matching
    row is appended.
    """
    wanted = {stable_symbol(kernel.symbol or "") for kernel in launched}
    places: dict[str, list[int]] = defaultdict(list)
    for at, row in enumerate(rows):
        if row.symbol and (symbol := stable_symbol(row.symbol)) in wanted:
            places[symbol].append(at)
    merged = list(rows)
    # Those whose figures are known go first, since the others fit any row of their name.
    for kernel in sorted(launched, key=lambda each: each.registers is None):
        namesakes = places.get(stable_symbol(kernel.symbol or ""), ())
        unused = (at for at in namesakes if not merged[at].use)
        free = [
            at for at in unused if _same_figures(rows[at], kernel) or _is_ptx_of(rows[at], kernel)
        ]
        if not (free and kernel.use):
            merged.append(kernel)
            continue
        nearest = kernels_for([rows[at] for at in free], kernel.use.gpu.arch)[0]
        merged[next(at for at in free if rows[at] is nearest)] = _as_launched(nearest, kernel)
    return merged


def _is_ptx_of(row: Kernel, launched: Kernel) -> bool:
    """Whether the driver had to JIT-compile the PTX of `row` for the GPU that `launched` ran on."""
    if not (row.binary and launched.use):
        return False
    code = chosen_code(row.binary.code, launched.use.gpu.arch, None)
    return code is not None and code.kind == "ptx"


def _as_launched(row: Kernel, launched: Kernel) -> Kernel:
    """Returns a build's `row` with the counts and times (`use`) of the `launched` kernel added.

    If the driver JIT-compiled the kernel from PTX, the driver's figures replace the build's.
    """
    use = launched.use
    if use is None or use.is_old or not _is_ptx_of(row, launched):
        return replace(row, use=use)
    figures = {name: getattr(launched, name) for name in _DRIVERS_FIGURES}
    return replace(row, use=replace(use, from_ptx=True), **figures)


def from_older_code(launched: Sequence[Kernel], rows: Sequence[Kernel]) -> list[Kernel]:
    """Marks the last run's `launched` kernels as out of date, and returns the marked copies.

    Call it after a rebuild, with the new build's kernels as `rows`. Each copy keeps its typical
    shape and its times, but not its launch counts or its error code.

    If the rebuild changed a kernel's registers or shared memory, the copy has None for both.
    Otherwise `with_launched` would take it for a different kernel from the one in `rows`.
    """
    built: dict[str, list[Kernel]] = defaultdict(list)
    for row in rows:
        built[stable_symbol(row.symbol or "")].append(row)
    kept = []
    for kernel in launched:
        if kernel.use is None:
            continue
        use = replace(kernel.use, code=None, launches=0, refused=0, shapes=(), before=None)
        namesakes = built[stable_symbol(kernel.symbol or "")]
        if namesakes and not any(_same_figures(row, kernel) for row in namesakes):
            kernel = replace(kernel, registers=None, shared=None)
        kept.append(replace(kernel, use=use))
    return kept


def _same_figures(one: Kernel, other: Kernel) -> bool:
    """Returns whether two kernels agree in registers and shared memory, where both are known.

    Kernels with one name but different figures are different code, such as a -G build or a Triton
    variant.
    """
    pairs = (one.registers, other.registers), (one.shared, other.shared)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _use(kernel: Kernel, seen: _Seen) -> Use:
    counts: Counter[Shape] = Counter()
    for launched in seen.launched:
        for shape, launches in launched.shapes:
            counts[shape] += launches
    times = [each.gpu_ms for each in seen.launched if each.gpu_ms is not None]
    refusal = next(iter(seen.refusals), None)
    return Use(
        gpu=seen.gpu,
        shape=refusal.shape if refusal else _typical_shape(counts, kernel, seen.gpu),
        conditions=refusal.conditions if refusal else _ACCEPTED,
        code=refusal.code if refusal else 0,
        launches=sum(each.launches for each in seen.launched),
        refused=sum(each.count for each in seen.refusals),
        shapes=tuple(counts.most_common()),
        gpu_ms=sum(times) if times else None,
        timed_launches=sum(each.timed_launches for each in seen.launched),
        title=next((each.title for each in seen.launched), None),
    )


def _typical_shape(counts: Counter[Shape], kernel: Kernel, gpu: Gpu) -> Shape | None:
    """Picks a kernel's typical launch shape, given the number of launches with each shape.

    The block size is the commonest one. Among the grids used with that block size, it picks the
    grid that ran the most blocks in total.
    """
    by_block: Counter[object] = Counter()
    for shape, launches in counts.items():
        by_block[shape.block] += launches

    def rank(shape: Shape) -> tuple[object, ...]:
        # Ties go to the larger block, so that two runs pick the same one.
        block = by_block[shape.block], shape.block_threads, shape.block
        return *block, counts[shape], shape.dynamic_shared

    if not counts:
        return None
    shape = max(counts, key=rank)
    if shape.blocks:  # or else most of the grids were not recorded
        alike = (each for each in counts if replace(each, grid=shape.grid) == shape)
        shape = max(alike, key=lambda each: (counts[each] * each.blocks, each.grid))
    # The driver accepted it, so the program had opted in to whatever shared memory it took.
    over = (kernel.shared or 0) + shape.dynamic_shared > gpu.arch.shared_per_block
    return replace(shape, opt_in=over)
