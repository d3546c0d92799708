"""What a fault is blamed on, and what is cleared."""

import pytest

from cudascope.diagnosis.runs.background import Background
from cudascope.diagnosis.runs.faults import fault_findings
from cudascope.diagnosis.runs.judge import judge_run
from cudascope.model.kernels.kernel import Behaviour, Kernel
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.origin import HostStack, SourceLine
from cudascope.model.launches.run import FailedCall, SeenLaunch, Transfer
from cudascope.model.launches.shape import Shape
from cudascope.model.launches.trial import Search
from tests.diagnosis.runs.records import run_of


def launch(own_calls=()):
    return SeenLaunch(Kernel("use", behaviour=Behaviour((), own_calls)), Shape())


def findings(code, own_calls=(), **facts):
    facts = {"suspects": (launch(own_calls),), **facts}
    run = run_of(fault=FailedCall(code, "cuCtxSynchronize"), **facts)
    return [each for each in judge_run(run, Background()).findings if each.cause != "child-launch"]


@pytest.mark.parametrize(
    ("record", "is_cleared"),
    [
        ({}, True),
        ({"unprobed": {"printf"}}, True),
        ({"counters": Counters(launches=9, mallocs=9)}, True),
        ({"unprobed": {"malloc"}}, False),
        ({"unprobed": {"launch"}}, False),
        ({"refusals": (SeenLaunch(Kernel("fill"), Shape(), code=2),)}, False),
        ({"counters": Counters(launches=9, launches_refused=1)}, False),
    ],
)
def test_limits_are_cleared_only_if_no_earlier_kernel_can_have_lost_work(record, is_cleared):
    (finding,) = (each for each in findings(700, **record) if each.cause == "bad-address")
    assert finding.confidence == "proved"
    assert finding.summary.endswith("No limit is to blame.") == is_cleared


IN_PYTORCH = HostStack(
    (("/v/site-packages/torch/lib/libtorch_cuda.so", 0),),
    (SourceLine("/v/site-packages/torch/nn/functional.py", 1), SourceLine("train.py", 1)),
)


@pytest.mark.parametrize(
    ("kernel", "text", "advice"),
    [
        ("vectorized_gather_kernel", None, "resize the table"),
        ("nll_loss_forward_kernel", None, "label"),
        ("_scatter_gather_elementwise_kernel", None, "ind"),
        ("triton_poi_fused_index_mul_0", None, "ind"),
        ("k", "/src/Loss.cu:2: k: block: [0,0,0] Assertion `t < n_classes` failed.", "label"),
    ],
)
def test_a_frameworks_assert_gets_the_steps_for_its_cause(kernel, text, advice):
    seen = SeenLaunch(Kernel(kernel), Shape(), host=IN_PYTORCH, assertion=text)
    finding = findings(710, suspects=(seen,))[0]
    assert finding.evidence[-1].startswith("Likeliest: ")
    assert finding.evidence[:-1] == ((text.removeprefix("/src/"),) if text else ())
    assert advice in finding.fixes[0].summary


def test_an_authors_own_assert_is_not_given_a_frameworks_cause():
    finding = findings(710, suspects=(SeenLaunch(Kernel("embedding"), Shape()),))[0]
    assert finding.evidence == ()


def test_a_fault_that_passes_one_launch_at_a_time_points_to_a_race():
    first, *_ = findings(700, passed_one_at_a_time=True, has_several_streams=True)
    assert (first.cause, first.confidence) == ("stream-race", "possible")


def test_an_assert_in_a_kernel_that_allocates_may_be_the_heap():
    found = findings(710, ("malloc",), unprobed={"malloc"})
    assert [each.cause for each in found] == ["assertion", "heap"]


@pytest.mark.parametrize("others", [(), (launch(),)])
def test_a_memset_among_the_suspects_leaves_no_kernel_proved_guilty(others):
    memset = SeenLaunch(Kernel(None), Shape(), transfer=Transfer("memset", 1 << 20, True))
    found = findings(700, suspects=(memset, *others))
    assert found[0].summary == "A memset of 1 MiB may have run after its memory was freed."
    assert {each.confidence for each in found} == {"possible"}


@pytest.mark.parametrize("behaviour", [None, Behaviour(("recursion",))])
def test_an_assert_does_not_clear_a_stack_that_could_have_overflowed(behaviour):
    (finding,) = findings(710, suspects=(SeenLaunch(Kernel("k", behaviour=behaviour), Shape()),))
    assert finding.summary == "An assert in device code failed."


@pytest.mark.parametrize(("launches_before", "is_blamed"), [(0, True), (1, False)])
def test_a_failed_allocation_is_blamed_only_for_a_later_launch(launches_before, is_blamed):
    failed = FailedCall(2, "cuMemAlloc_v2", launches_before, asked_bytes=1 << 40)
    found = findings(700, launches=1, failed_calls=(failed,))
    assert any("unset pointer" in each.summary for each in found) == is_blamed


def test_nothing_is_said_of_a_kernels_code_when_no_kernel_is_suspected():
    run = run_of(fault=FailedCall(700, "cuCtxSynchronize"))
    (finding,) = fault_findings(run.leader, run, Background(), Search("not-a-limit", {}, ()))
    assert finding.evidence == ()
