"""Rules on thread block clusters."""

from collections.abc import Iterator
from math import gcd, prod

from msgspec.structs import replace

from cudascope.diagnosis.rules.case import Breach, Case, Results, Unchecked, breach
from cudascope.diagnosis.rules.geometry import (
    axes_over,
    declare,
    describe,
    shrink,
    whole_clusters,
)
from cudascope.model.codes import INVALID_CLUSTER_SIZE
from cudascope.model.finding import Change, Fix
from cudascope.model.launches.shape import Dim3

_PORTABLE_BLOCKS = 8
_NON_PORTABLE_BLOCKS = 16
# A cluster must fit in one group of SMs (a GPC). The smallest GPU known to fit a cluster of 16
# blocks is the H100 PCIe, with this many SMs.
_FEWEST_SMS_FOR_NON_PORTABLE = 114


def cluster_size(case: Case) -> Results:
    """Checks that the GPU supports clusters, and that the launch's cluster size is valid.

    A valid size is within the limits, divides the grid, and matches any size that the kernel was
    compiled with.
    """
    cluster, asked = case.cluster, case.shape.cluster
    if cluster is None:
        if case.kernel.explicit_cluster:
            yield _breach(
                f"{case.name} must be launched in clusters, and no cluster size is given.",
                "It is declared with an empty __cluster_dims__(), so the launch must set the size.",
                Fix(
                    "Give the launch a cluster size, even if only 1.",
                    "attribute.val.clusterDim = {1, 1, 1};",
                    Change(shape=replace(case.shape, cluster=(1, 1, 1))),
                ),
            )
        return
    if not case.gpu.arch.cluster_launch:
        yield _unsupported(case)
        return
    if asked is not None and asked != cluster:
        yield _mismatch(case, cluster, asked)
    if prod(cluster) == 0:
        yield _breach(
            f"The cluster is {describe(cluster)}, so it has no blocks.",
            "A cluster's dimensions count blocks; an unused dimension must be 1.",
            Fix("Make each dimension at least 1."),
        )
        return
    if (bound := case.bounds.max_cluster_blocks) and prod(cluster) > bound:
        yield _breach(
            f"{case.name} was compiled for clusters of at most {bound} blocks; "
            f"you asked for {prod(cluster):,}.",
            "That is the third argument of its __launch_bounds__.",
            Fix(f"Use clusters of {bound} blocks or fewer, or raise that argument."),
        )
    most = _NON_PORTABLE_BLOCKS if case.conditions.non_portable_cluster else _PORTABLE_BLOCKS
    if prod(cluster) > most:
        yield _breach(
            f"A cluster holds at most {most} blocks; you asked for {prod(cluster):,}.",
            f"Clusters of up to {_PORTABLE_BLOCKS} blocks are portable. "
            f"Some GPUs allow {_NON_PORTABLE_BLOCKS}, but only for a kernel that opts in.",
            *_smaller_cluster(case, cluster),
        )
    elif prod(cluster) > _PORTABLE_BLOCKS and not _takes_non_portable(case):
        yield Unchecked("cluster-size")
    if whole_clusters(case.shape.grid, cluster) != case.shape.grid:
        yield _ragged_grid(case, cluster)


def _takes_non_portable(case: Case) -> bool:
    """Whether the GPU is known to run clusters of 16 blocks, as an H100 or a B200 does."""
    gpu = case.gpu
    return gpu.arch.major in (9, 10) and (gpu.sm_count or 0) >= _FEWEST_SMS_FOR_NON_PORTABLE


def _unsupported(case: Case) -> Breach:
    change = None if case.bounds.cluster else Change(shape=replace(case.shape, cluster=None))
    return _breach(
        f"{case.gpu.name} does not support clusters.",
        f"Clusters need sm_90 or later; this is {case.gpu.arch.name}.",
        Fix(
            "Launch without a cluster. Blocks then can't use distributed shared memory.",
            change=change,
        ),
    )


def _mismatch(case: Case, compiled: Dim3, asked: Dim3) -> Breach:
    return _breach(
        f"{case.name} was compiled for clusters of {describe(compiled)}; "
        f"you asked for {describe(asked)}.",
        "A launch can't override __cluster_dims__.",
        Fix(
            "Drop the launch's cluster attribute; the compiled size then applies.",
            change=Change(shape=replace(case.shape, cluster=None)),
        ),
    )


def _ragged_grid(case: Case, cluster: Dim3) -> Breach:
    grid = whole_clusters(case.shape.grid, cluster)
    if axes_over(grid, case.gpu.arch.max_grid):
        fix = Fix("Use a smaller grid that is a multiple of the cluster.")
    else:
        fix = Fix(
            f"Round the grid up to {describe(grid)}. The extra blocks must skip the work.",
            declare(grid=grid),
            Change(shape=replace(case.shape, grid=grid)),
        )
    return _breach(
        f"A grid of {describe(case.shape.grid)} does not divide into clusters of "
        f"{describe(cluster)}.",
        "Each grid dimension counts blocks, and must be a multiple of the cluster's.",
        fix,
    )


def _smaller_cluster(case: Case, cluster: Dim3) -> Iterator[Fix]:
    x, y, z = map(gcd, shrink(cluster, cluster, _PORTABLE_BLOCKS), case.shape.grid)
    if case.bounds.cluster:
        yield Fix(
            f"Compile {case.inner_name} for clusters of {describe((x, y, z))}.",
            f"__cluster_dims__({x}, {y}, {z})",
        )
    else:
        yield Fix(
            f"Use clusters of {describe((x, y, z))}.",
            f"attribute.val.clusterDim = {{{x}, {y}, {z}}};",
            Change(shape=replace(case.shape, cluster=(x, y, z))),
        )
    if prod(cluster) <= _NON_PORTABLE_BLOCKS:
        yield Fix(
            "Opt in to larger clusters if the GPU has them. Test with --non-portable-cluster.",
            f"cudaFuncSetAttribute({case.code_name}, "
            "cudaFuncAttributeNonPortableClusterSizeAllowed, 1);",
        )


def _breach(summary: str, evidence: str, *fixes: Fix) -> Breach:
    return breach(INVALID_CLUSTER_SIZE, "cluster-size", summary, [evidence], fixes)
