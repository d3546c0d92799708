from msgspec.structs import replace

from cudascope.actions.limit_use import uses_of_program
from cudascope.model.kernels.kernel import Behaviour
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.limit_use import LimitUse
from cudascope.model.launches.run import Run, Unobserved
from cudascope.render.limits import describe_use
from tests.timed_runs import run_of, timed

DEEP = timed("walk", 50, stack_undetermined=True)
STACK_OF_800 = Counters(stack_top=0x10000, stack_low=(0x10000 - 800) ^ 0xFFFFFFFF)


def test_a_run_that_was_not_observed_has_no_known_use():
    assert set(uses_of_program(Run({}, 0, ())).values()) == {None}


def test_calls_without_probes_are_unknown_and_calls_that_no_code_makes_are_none():
    run = run_of(timed("blur", 50), unobserved=Unobserved(calls=frozenset({"malloc"})))
    uses = uses_of_program(run)
    assert (uses["heap"], uses["stack"], uses["pending"]) == (None, None, LimitUse(granted=2048))


def test_the_heaps_peak_is_an_upper_bound():
    counters = Counters(mallocs=90, malloc_bytes=90 << 20, most_allocated=3 << 20)
    use = uses_of_program(run_of(timed("blur", 50), counters=counters))["heap"]
    assert use == LimitUse(granted=8 << 20, need=3 << 20, bound="at most", calls=90)


def test_dropped_grids_are_counted():
    counters = Counters(launches=4000, launches_refused=1952, launches_over_limit=1952)
    use = uses_of_program(run_of(timed("blur", 50), counters=counters))["pending"]
    assert (use.ran_out, use.lost) == (True, 1952)


def test_a_stack_is_exact_only_for_one_launch():
    for launches, bound in ((1, "exactly"), (2, "at most")):
        kernel = replace(DEEP, launches=launches)
        run = run_of(kernel, counters=STACK_OF_800, stack_probed=(DEEP.kernel,))
        assert uses_of_program(run)["stack"] == LimitUse(granted=1024, need=800, bound=bound)


def test_a_recursion_without_probes_leaves_the_stack_unknown():
    other = timed("climb", 50, stack_undetermined=True)
    run = run_of(DEEP, other, counters=STACK_OF_800, stack_probed=(DEEP.kernel,))
    assert uses_of_program(run)["stack"] is None


def test_the_compiler_sizes_the_stack_only_if_it_sizes_every_launched_kernels():
    def sized(name, stack):
        return timed(name, 50, behaviour=Behaviour(), stack_frame=8, cumulative_stack=stack)

    kernels = sized("blur", 424), sized("sum", 16)
    use = uses_of_program(run_of(*kernels))["stack"]
    assert use == LimitUse(granted=1024, need=424, bound="exactly")
    assert uses_of_program(run_of(*kernels, DEEP))["stack"] is None
    assert uses_of_program(run_of(*kernels, counters=Counters(launches=1)))["stack"] is None


def test_grids_that_were_refused_for_their_shape_are_not_said_to_have_run():
    counters = Counters(launches=5120, launches_refused=5120, launch_error=9)
    use = uses_of_program(run_of(timed("blur", 50), counters=counters))["pending"]
    assert describe_use("pending", use) == "5,120 grids refused, but not by this limit"
