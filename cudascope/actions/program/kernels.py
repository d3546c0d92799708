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
    """Returns the kernels that the processes launched, each with its total launches and GPU time.

    A kernel that ran on two GPU models is listed twice. If the program is a .cu file, `built`
    supplies the figures for kernels whose launch was refused.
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
    """Returns copies of the `launched` kernels, each linked to its match in an earlier run.

    The link is `use.before`. It is None for a kernel that the earlier run did not launch.
    """
    baseline = Baseline(earlier).facing(launched, lambda kernel: kernel.title)
    olds = [baseline.counterpart(kernel) for kernel in launched]
    unchanged = {
        id(old) for old, new in zip(olds, launched, strict=True) if old and not growth(old, new)
    }
    compared = []
    for old, kernel in zip(olds, launched, strict=True):
        if old and id(old) in unchanged and growth(old, kernel):
            # The old kernel also ran unchanged, so this one is a new variant and not an edit of it.
            old = None
        # Cut the chain of `before` links, so that all earlier runs aren't kept in memory.
        if old and old.use:
            old = replace(old, use=replace(old.use, before=None))
        compared.append(replace(kernel, use=kernel.use and replace(kernel.use, before=old)))
    return tuple(compared)


def last_timed(launched: Sequence[Kernel]) -> list[Kernel]:
    """Returns the kernel records that the next run's times should be compared with.

    Each is from this run (`launched`). If this run didn't time a kernel, its record from the
    previous run is used instead, where there is one.
    """
    return [
        each.use.before if each.use and each.use.before and not each.use.launch_ms else each
        for each in launched
    ]


def growth_since_last_run(kernel: Kernel) -> dict[str, int] | None:
    """Returns the change in a kernel's registers and other figures since the previous run.

    This is for figures that only a run can supply, such as a JIT-compiled kernel's. Returns None if
    the figures came from a build, since those are compared with the previous build.
    """
    use = kernel.use
    if use is None or not (use.from_ptx or (kernel.only_launched and not kernel.log)):
        return None
    return growth(use.before, kernel) if use.before else {}


def with_launched(rows: Sequence[Kernel], launched: Sequence[Kernel]) -> list[Kernel]:
    """Returns a report's rows with the launch counts and times from a program's run.

    A launched kernel that matches no row gets a new row at the end.
    """
    wanted = {stable_symbol(kernel.symbol or "") for kernel in launched}
    places: dict[str, list[int]] = defaultdict(list)
    for at, row in enumerate(rows):
        if row.symbol and (symbol := stable_symbol(row.symbol)) in wanted:
            places[symbol].append(at)
    merged = list(rows)
    # Match kernels with known figures first. One with unknown figures fits any row with its name.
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
    """Whether the driver would JIT-compile the row's kernel from PTX on the GPU that was used.

    That GPU is the one recorded in `launched`. The two kernels' names are not compared.
    """
    if not (row.binary and launched.use):
        return False
    code = chosen_code(row.binary.code, launched.use.gpu.arch, None)
    return code is not None and code.kind == "ptx"


def _as_launched(row: Kernel, launched: Kernel) -> Kernel:
    """Adds a run's launch counts and times, from `launched`, to a kernel's row in the table."""
    use = launched.use
    if use is None or use.is_old or not _is_ptx_of(row, launched):
        return replace(row, use=use)
    # The driver JIT-compiled the current code from PTX, so its figures replace the build's.
    figures = {name: getattr(launched, name) for name in _DRIVERS_FIGURES}
    return replace(row, use=replace(use, from_ptx=True), **figures)


def from_older_code(launched: Sequence[Kernel], rows: Sequence[Kernel]) -> list[Kernel]:
    """Returns copies of the last run's kernels, marked as out of date after a rebuild.

    The copies keep their typical shapes and times, but lose their launch counts and error codes.
    `rows` holds the new build's kernels.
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
            # Forget the old figures, or `with_launched` would not match the kernel to its row.
            kernel = replace(kernel, registers=None, shared=None)
        kept.append(replace(kernel, use=use))
    return kept


def _same_figures(one: Kernel, other: Kernel) -> bool:
    """Whether two kernels have the same registers and shared memory.

    An unknown figure counts as equal. The check tells apart kernels that share a name, such as two
    Triton variants.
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

    It takes the commonest block size. Among the grids used with that size, it takes the one whose
    launches ran the most blocks in total.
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
    # A grid of 0 stands for unrecorded grids. If those are the commonest, leave the grid unknown.
    if shape.blocks:
        alike = (each for each in counts if replace(each, grid=shape.grid) == shape)
        shape = max(alike, key=lambda each: (counts[each] * each.blocks, each.grid))
    # The driver accepted it, so the program had opted in to whatever shared memory it took.
    over = (kernel.shared or 0) + shape.dynamic_shared > gpu.arch.shared_per_block
    return replace(shape, opt_in=over)
