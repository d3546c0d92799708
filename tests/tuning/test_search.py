"""The search, against a made-up workload with known needs."""

import pytest

from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.launches.limits import TUNABLE, memory_cost
from cudascope.model.launches.trial import Trial
from cudascope.model.sizes import GIB, KIB, MIB
from cudascope.tuning.budget import Budget, Effort, Patience
from cudascope.tuning.search import at_most, search

GPU = find_gpu("h200")
DEFAULTS = {"stack": KIB, "heap": 8 * MIB, "pending": 2048, "printf_fifo": 8 * MIB}
MOST_PENDING = 599_186


def tune(needs, *, observed, memory=64 * GIB, broken=False, max_trials=60, likely=None, **more):
    def run(asked):
        granted = DEFAULTS | asked
        granted["pending"] = min(granted["pending"], MOST_PENDING)
        short = {key: 4 * granted[key] for key, need in needs.items() if granted[key] < need}
        return Trial(
            asked=asked,
            granted=granted,
            passed=not (short or broken),
            summary="",
            short=short if observed else {},
            unobserved=() if observed else TUNABLE,
            likely=likely or {},
            **more,
        )

    budget = Budget(GPU, memory, DEFAULTS)
    limited = at_most(max_trials, run)
    return search(limited, limited({}), budget, Effort(max_trials=max_trials, confirmations=3))


@pytest.mark.parametrize("observed", [True, False])
@pytest.mark.parametrize(
    "needs",
    [
        {"stack": 10_504},
        {"stack": 100_000},
        {"heap": 108 * MIB},
        {"pending": 2100},
        {"stack": 9000, "heap": 700 * MIB},
    ],
)
def test_the_answer_is_safe_and_close_to_the_need(needs, observed):
    found = tune(needs, observed=observed)
    assert found.status == "tuned"
    assert found.limits.keys() == needs.keys()
    for key, need in needs.items():
        assert 1.2 * need <= found.limits[key] <= 1.5 * need
    assert [trial.asked for trial in found.trials[-3:]] == [found.limits] * 3


@pytest.mark.parametrize(
    ("key", "need", "likely"), [("pending", 7680, 7680), ("heap", 21 * MIB, 20 * MIB)]
)
def test_an_estimate_saves_trials_and_a_wrong_one_costs_no_accuracy(key, need, likely):
    blind, helped = (tune({key: need}, observed=True, likely=e) for e in (None, {key: likely}))
    assert len(helped.trials) < len(blind.trials)
    for estimate in (likely, likely // 2, likely * 7 // 5):
        found = tune({key: need}, observed=True, likely={key: estimate})
        assert 1.2 * need <= found.limits[key] <= 1.5 * need


@pytest.mark.parametrize("depth", [200, 1500])
def test_the_depth_of_one_module_does_not_hide_an_overflow_in_another(depth):
    found = tune({"stack": 3000}, observed=False, enough={"stack": depth}, probes_some_stacks=True)
    assert found.status == "tuned" and 3600 <= found.limits["stack"] <= 5632


def test_nothing_to_do():
    assert tune({}, observed=False).status == "already-passes"


@pytest.mark.parametrize(("observed", "most_trials"), [(True, 1), (False, 4)])
def test_a_bug_is_not_a_limit(observed, most_trials):
    found = tune({}, observed=observed, broken=True)
    assert found.status == "not-a-limit"
    assert len(found.trials) <= most_trials


@pytest.mark.parametrize("observed", [True, False])
def test_a_busy_gpu_is_out_of_memory_and_trials_keep_to_the_budget(observed):
    found = tune({"stack": 10_000}, observed=observed, memory=GIB)
    assert found.status == "out-of-memory"
    for trial in found.trials:
        extra = (memory_cost(key, n - DEFAULTS[key], GPU) for key, n in trial.granted.items())
        assert sum(extra) <= GIB


def test_a_need_past_the_drivers_maximum():
    found = tune({"pending": 10**8}, observed=True)
    assert (found.status, found.stuck) == ("beyond-driver-maximum", "pending")


def test_trials_are_bounded():
    found = tune({"stack": 10_000}, observed=False, max_trials=3)
    assert (found.status, len(found.trials)) == ("inconclusive", 3)


def test_patience_follows_the_fastest_run_that_had_at_least_as_much_room():
    patience = Patience()
    patience.note_clean_run({"heap": 128, "stack": 1}, 1.0)
    patience.note_clean_run({"heap": 90, "stack": 1}, 20.0)
    assert [patience.seconds({"heap": n}, 300) for n in (76, 128, 129)] == [13, 13, 300]


def test_a_margin_that_memory_cuts_short_is_stated_as_it_is():
    found = tune({"stack": 25_000}, observed=True, memory=7 * GIB)
    assert (found.status, found.limits) == ("tuned", {"stack": 28 * KIB})
    assert 1 <= found.margin <= 28 * KIB / 25_000
    assert tune({"stack": 25_000}, observed=True).margin == 1.25


def test_a_stack_of_nothing_is_raised(monkeypatch):
    monkeypatch.setitem(DEFAULTS, "stack", 0)
    assert 3000 * 1.2 <= tune({"stack": 3000}, observed=False).limits["stack"] <= 5 * KIB
