"""What a search over a program with no probes may conclude."""

import itertools

from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.launches.program import ProcessRecord, ProgramRun
from cudascope.tuning.budget import Budget, Effort
from cudascope.tuning.program_trials import ProgramTrials
from cudascope.tuning.search import search

GPU = find_gpu("h100")
START = {"stack": 1024, "heap": 8 << 20, "pending": 2048, "printf_fifo": 1 << 20}


def tune(calls, behave, unit="lines"):
    """`behave` gives the exit code and the amount of output at some limits."""

    def run(asked):
        code, amount = behave(START | asked)
        process = ProcessRecord(gpu=GPU, granted=START | asked, device_calls=calls)
        return ProgramRun(asked, code, [process], **{unit: amount})

    budget = Budget(GPU, 8 << 30, START)
    trials = ProgramTrials(run, budget, None)
    return trials.doubted(
        search(trials, trials({}), budget, Effort(max_trials=40, confirmations=1))
    )


def test_a_limit_that_only_timeouts_point_to_is_not_tuned():
    def behave(limits):
        if limits["pending"] < 5000:
            return 1, 0
        return (0 if limits["heap"] > 20 << 20 else None), 0

    found = tune({"launch", "malloc"}, behave)
    assert (found.status, found.unchecked) == ("inconclusive", ("heap",))


def test_two_limits_that_each_fail_it_are_tuned():
    found = tune({"launch", "malloc"}, lambda n: (n["pending"] < 5000 or n["heap"] < 20 << 20, 0))
    assert (found.status, found.limits.keys()) == ("tuned", {"pending", "heap"})


def test_lost_lines_tune_the_fifo():
    found = tune({"printf"}, lambda limits: (0, min(9000, limits["printf_fifo"] // 256)))
    assert (found.status, found.unchecked) == ("tuned", ())
    assert 9000 * 256 < found.limits["printf_fifo"] < 9000 * 512


def test_a_line_count_that_varies_is_no_loss():
    counts = iter(range(100))
    found = tune({"printf"}, lambda _: (0, next(counts)))
    assert (found.status, found.unchecked) == ("already-passes", ("printf_fifo",))


def test_lost_text_with_no_newlines_tunes_the_fifo():
    found = tune({"printf"}, lambda n: (0, 7 * min(9000, n["printf_fifo"] // 256)), "characters")
    assert (found.status, found.unchecked) == ("tuned", ())


def test_a_longer_run_time_in_the_output_is_no_loss():
    found = tune({"printf"}, lambda n: (0, len(f"took {n['printf_fifo']} ns")), "characters")
    assert found.status == "already-passes"


def test_lost_lines_are_seen_though_their_length_varies():
    lengths = itertools.count(10**6, 1000)

    def run(asked):
        limits = START | asked
        lines = min(9000, limits["printf_fifo"] // 256)
        process = ProcessRecord(gpu=GPU, granted=limits, device_calls={"printf"})
        return ProgramRun(asked, 0, [process], lines=lines, characters=next(lengths))

    trial = ProgramTrials(run, Budget(GPU, 8 << 30, START), None)({})
    assert (trial.passed, trial.summary) == (False, "4,096 of 9,000 lines arrived")
