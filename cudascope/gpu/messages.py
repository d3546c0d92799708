"""The messages that the GPU worker sends to the main process during a job."""

from msgspec import Struct

from cudascope.model.launches.job import Outcome
from cudascope.model.launches.limits import LimitReading
from cudascope.model.problems import BadInputError


class Launching(Struct):
    """Sent by the worker when set-up is done. The launch's timeout starts then."""

    limits: dict[str, LimitReading]
    free_memory: int | None = None
    addresses: dict[int, int] = {}  # where each block of a capture lies, by its index


class KernelEnded(Struct):
    """Sent by the worker when the kernel has ended. The timeout no longer applies."""


class JobDone(Struct):
    outcome: Outcome


class Rejected(Struct):
    """Sent by the worker when the job's input is invalid, such as a bad .npy file."""

    error: BadInputError


class AddressesTakenError(BadInputError):
    """Raised if a replay needs an address that the worker already uses.

    The replay may succeed in a new worker.
    """


Reply = Launching | KernelEnded | JobDone | Rejected
