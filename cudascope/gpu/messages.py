"""The messages that the GPU worker sends to the main process during a job."""

from msgspec import Struct

from cudascope.model.launches.job import Outcome
from cudascope.model.launches.limits import LimitReading
from cudascope.model.problems import BadInputError


class Launching(Struct):
    """Set-up is over, and the launch's timeout starts now."""

    limits: dict[str, LimitReading]
    free_memory: int | None = None
    addresses: dict[int, int] = {}  # where each block of a capture lies, by its index


class KernelEnded(Struct):
    """The kernel has ended, so the timeout no longer applies."""


class JobDone(Struct):
    outcome: Outcome


class Rejected(Struct):
    """The job's input is bad in a way that only the worker can see."""

    error: BadInputError


class AddressesTakenError(BadInputError):
    """The worker already uses an address that a capture needs. A new worker may not."""


Reply = Launching | KernelEnded | JobDone | Rejected
