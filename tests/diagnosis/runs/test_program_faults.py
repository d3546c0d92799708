"""What a fault in a whole program is blamed on, and what is cleared."""

import pytest

from cudascope.diagnosis.runs.programs import fault_findings
from cudascope.model.finding import Fix
from cudascope.model.kernels.kernel import Behaviour, Kernel
from cudascope.model.launches.counters import Counters
from cudascope.model.launches.program import FailedCall, ProcessRecord, SeenLaunch
from cudascope.model.launches.shape import Shape


def findings(code, own_calls=(), **record):
    process = ProcessRecord(
        granted={"stack": 1024, "heap": 8 << 20},
        fault=FailedCall(code, "cuCtxSynchronize"),
        suspects=[SeenLaunch(Kernel("use", behaviour=Behaviour((), own_calls)), Shape())],
        **record,
    )
    return fault_findings(process, Fix("tune"), Fix("locate"))


@pytest.mark.parametrize("code", [700, 710])
@pytest.mark.parametrize(
    ("record", "is_cleared"),
    [
        ({}, True),
        ({"device_calls": {"printf"}}, True),
        ({"counters": Counters(launches=9, mallocs=9)}, True),
        ({"device_calls": {"malloc"}}, False),
        ({"device_calls": {"launch"}}, False),
        ({"counters": Counters(launches=9, launches_refused=1)}, False),
    ],
)
def test_limits_are_cleared_only_if_no_earlier_kernel_can_have_lost_work(code, record, is_cleared):
    (finding,) = findings(code, **record)
    assert finding.confidence == "proved"
    assert finding.summary.endswith("No limit is to blame.") == is_cleared


def test_an_assert_in_a_kernel_that_allocates_may_be_the_heap():
    found = findings(710, ("malloc",), device_calls={"malloc"})
    assert [each.cause for each in found] == ["assertion", "heap"]
