"""Every runtime and driver error code, with its names and description from NVIDIA's bindings."""

import re
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from cudascope.diagnosis.errors.knowledge import runtime_messages
from cudascope.model.finding import CudaError

STICKY_CODES = frozenset({226, 700, 702, 710, *range(714, 720), 721, 810, 911})
_UNRECOGNIZED = "unrecognized error code"  # what cudaGetErrorName calls it
# Runtime functions that cuda.bindings lacks, because they are C++ only or have been removed.
_NOT_BOUND = re.compile(
    r"cuda(?:Launch|ConfigureCall|Thread[A-Z]|BindTexture)|cuda\w+Symbol[A-Z]?\w*"
)
_CROSS_REFERENCE = re.compile(r":py:obj:`~?\.?([^`]*)`")


class ErrorEntry(Struct, frozen=True):
    error: CudaError
    driver_name: str | None = None  # None for a code that only the runtime has
    message: str | None = None  # what cudaGetErrorString says; None for a driver-only code
    description: str | None = None  # NVIDIA's documentation


class _Member(NamedTuple):
    name: str
    documentation: str | None


class _Members(NamedTuple):
    runtime: dict[int, _Member]
    driver: dict[int, _Member]


def cuda_error(code: int) -> CudaError:
    member = _member(code)
    return CudaError(code, member.name if member else _UNRECOGNIZED, sticky=code in STICKY_CODES)


def is_known(code: int) -> bool:
    return _member(code) is not None


@cache
def error_entry(code: int) -> ErrorEntry:
    member = _member(code)
    if member is None:
        return ErrorEntry(cuda_error(code))
    driver = _members().driver.get(code)
    return ErrorEntry(
        cuda_error(code),
        driver_name=driver.name if driver else None,
        message=runtime_messages().get(member.name),
        description=_plain_text(member.documentation) if member.documentation else None,
    )


def all_errors() -> list[ErrorEntry]:
    runtime, driver = _members()
    return [error_entry(code) for code in sorted(runtime | driver)]


@cache
def codes_by_name() -> dict[str, int]:
    """Maps each error's runtime name and driver name to its code."""
    runtime, driver = _members()
    codes = sorted(runtime | driver)
    return {api[code].name: code for code in codes for api in (runtime, driver) if code in api}


def is_api_function(name: str) -> bool:
    """Whether `name` is a CUDA runtime or driver function, and not a constant or a user's macro."""
    from cuda.bindings import driver, runtime

    name = re.sub(r"(?:_v[0-9]+)?(?:_pt[sd][sz])?$", "", name)
    found = getattr(runtime if name.startswith("cuda") else driver, name, None)
    return (callable(found) and not isinstance(found, type)) or bool(_NOT_BOUND.match(name))


def _member(code: int) -> _Member | None:
    """Returns the enum member for an error code, from the runtime API or else the driver API.

    Either will do, because the two APIs have used the same numbering since CUDA 10.1.
    """
    runtime, driver = _members()
    return runtime.get(code) or driver.get(code)


@cache
def _members() -> _Members:
    from cuda.bindings import driver, runtime  # takes 100 ms, which `check` must not pay

    return _Members(
        runtime={int(each): _Member(each.name, each.__doc__) for each in runtime.cudaError_t},
        driver={int(each): _Member(each.name, each.__doc__) for each in driver.CUresult},
    )


def _plain_text(documentation: str) -> str:
    text = _CROSS_REFERENCE.sub(r"\1", documentation).replace("[Deprecated]", "Deprecated.")
    return " ".join(text.split())
