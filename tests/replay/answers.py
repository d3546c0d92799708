"""Answers a GPU worker's jobs from the recording."""

import threading

from cudascope.gpu.messages import KernelEnded, Launching
from cudascope.model.problems import BadInputError
from tests.replay import recording


def answer(job, tell):
    key = recording.key_of(job)
    outcome = recording.load().outcomes.get(key)
    if outcome is None:
        raise BadInputError(f"nothing was recorded for {key}")
    if job.call:
        tell(Launching(outcome.limits))
        if outcome.timed_out:
            threading.Event().wait()
        tell(KernelEnded())
    return outcome
