"""Fills a kernel's buffers before a launch, and checks their contents afterwards."""

import ctypes
import os
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any

import numpy as np

from cudascope.model.launches.arguments import TYPES, Buffer, bfloat16_bits, is_float
from cudascope.model.launches.formulas import evaluate
from cudascope.model.launches.job import BufferView, Difference
from cudascope.model.problems import BadInputError

Array = np.ndarray[Any, Any]

_memcmp = ctypes.CDLL(None).memcmp  # NumPy takes several times as long, with a temporary array
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t

PREVIEW_LENGTH = 8
_RANDOM_INTEGERS_BELOW = 100
_NOISE_MARGIN = 4
_PIECE = 1 << 20  # elements at a time, because temporary arrays take up to 8 times the space


def open_npy(path: str, argument: str) -> Array:
    """Memory-maps the .npy file given for the kernel argument named `argument`.

    Raises BadInputError if the file can't be used.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            raise OSError("it is not a file")
        path.encode()  # it is sent to the worker as text
        return np.lib.format.open_memmap(path, "r")
    except UnicodeEncodeError:
        why = "its name is not UTF-8"
    except OSError as error:
        why = error.strerror or str(error)
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        why = f"it is not a whole .npy file of numbers ({str(error).splitlines()[0]})"
    raise BadInputError(f"argument {argument}: can't use {path}: {why}")


def initial_contents(buffer: Buffer) -> Array:
    contents = np.zeros(buffer.length, TYPES[buffer.type])
    if buffer.fill != "zeros":
        kind = np.dtype(np.float32) if buffer.type == "bf16" else contents.dtype  # no bf16 in NumPy
        for part, values in zip(_parts(buffer), _fill(buffer, kind), strict=True):
            contents[part] = _as_bfloat16(values) if buffer.type == "bf16" else values
    return contents


def _as_bfloat16(values: Array) -> Array:
    # Rounding CUDA's NaN, whose bits are all ones, would carry into the sign and give -0.
    plain = np.where(np.isnan(values), np.float32("nan"), values)
    return np.asarray(bfloat16_bits(plain.view(np.uint32)))


def _parts(buffer: Buffer) -> list[slice]:
    return [slice(at, min(at + _PIECE, buffer.length)) for at in range(0, buffer.length, _PIECE)]


def _fill(buffer: Buffer, kind: np.dtype[Any]) -> Iterator[Array]:
    fill, parts = buffer.fill, _parts(buffer)
    sizes = [part.stop - part.start for part in parts]
    if not isinstance(fill, str):
        return (np.full(size, fill, kind) for size in sizes)
    if fill.endswith(".npy"):
        return _from_file(buffer, fill, kind)
    if fill == "range":
        return (np.arange(part.start, part.stop).astype(kind) for part in parts)
    generator = np.random.default_rng(int(fill.partition(":")[2] or 0))
    if kind.kind == "f":
        return (generator.random(size).astype(kind) for size in sizes)
    below = 2 if kind.kind == "b" else _RANDOM_INTEGERS_BELOW
    return (generator.integers(below, size=size).astype(kind) for size in sizes)


def _from_file(buffer: Buffer, path: str, kind: np.dtype[Any]) -> Iterator[Array]:
    stored, about = open_npy(path, buffer.name).ravel(), f"argument {buffer.name}: {path}"
    if buffer.type == "u8" and stored.nbytes == buffer.length and stored.itemsize > 1:
        stored = stored.view(np.uint8)
    if stored.size != buffer.length:
        raise BadInputError(f"{about} holds {stored.size:,} elements, not {buffer.length:,}")
    whole = stored.dtype.kind in "iu"  # allow any integer type; values are checked below
    if not (whole or np.can_cast(stored.dtype, kind, "same_kind")):
        raise BadInputError(f"{about} holds {stored.dtype}, which can't be used as {buffer.type}")
    for part in _parts(buffer):
        with np.errstate(all="ignore"):
            values = stored[part].astype(kind)
        if kind.kind == "f":
            fits = np.array_equal(np.isinf(values), np.isinf(stored[part]))
        else:
            fits = np.array_equal(values, stored[part])
        if not fits:
            raise BadInputError(f"{about} has values that don't fit {buffer.type}")
        yield values


def view(buffer: Buffer, contents: Array, names: dict[str, int | float]) -> BufferView:
    """Returns a buffer's first few elements, and a count of the elements that are wrong.

    An element is wrong if it differs from the formula `buffer.expect` by more than rounding error.
    `names` has the formula's variables. If there is no formula, `contents` need only hold the first
    few elements.
    """
    head = tuple(map(str, as_numbers(buffer.type, contents[:PREVIEW_LENGTH])))
    if buffer.expect is None:
        return BufferView(buffer.name, buffer.length, head)
    count, first = 0, None
    for part in _parts(buffer):
        found = as_numbers(buffer.type, contents[part])
        with np.errstate(all="ignore"):
            formula = evaluate(buffer.expect, {**names, "i": np.arange(part.start, part.stop)})
            expected = np.broadcast_to(np.asarray(formula).astype(found.dtype), found.shape)
            wrong = np.flatnonzero(found != expected)
            if found.dtype.kind == "f":
                tolerance = 8 * _epsilon(buffer)
                wrong = wrong[~np.isclose(found[wrong], expected[wrong], tolerance, 0, True)]
        count += len(wrong)
        for at in wrong[:1]:
            first = first or f"[{part.start + at}] is {found[at]}, not {expected[at]}"
    return BufferView(buffer.name, buffer.length, head, count, first)


def difference(buffer: Buffer, found: Array, expected: Array, initial: Array) -> Difference | None:
    """Compares a buffer's contents after a launch, `found`, with the `expected` contents.

    Returns how many elements differ and the worst example, or None if all are equal. `initial` is
    what the buffer held before the launch.
    """
    if same_bytes(found, expected):
        return None
    count, worst, example = 0, -1.0, ""
    for part in _parts(buffer):
        ours, theirs = as_numbers(buffer.type, found[part]), as_numbers(buffer.type, expected[part])
        with np.errstate(all="ignore"):
            unequal = np.flatnonzero((ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs)))
            if not len(unequal):
                continue
            # Leave out the elements that the kernel didn't write, which may be unrelated data.
            is_output = expected[part] != initial[part]
            is_output[unequal] = True
            errors = _relative_errors(ours[unequal], theirs[unequal], theirs[is_output])
        count += len(unequal)
        if errors.max() > worst:
            worst, at = float(errors.max()), unequal[errors.argmax()]
            example = f"[{part.start + at}] is {ours[at]!s}, not {theirs[at]!s}"
    if not count:
        return None
    if not is_float(buffer.type):
        return Difference(buffer.name, count, example, None, 0)
    rounding = _epsilon(buffer) ** (2 / 3)  # two thirds of the digits must agree
    return Difference(buffer.name, count, example, worst if worst < np.inf else None, rounding)


def _relative_errors(found: Array, expected: Array, whole_output: Array) -> Array:
    """Returns each element's relative error: |found - expected| / |expected|.

    Rounding alone gives a huge relative error to a sum that cancels to nearly 0. So for an element
    smaller than the output's median magnitude, the divisor is that median. This applies only if the
    element's absolute error looks like rounding, meaning not much above the worst absolute error of
    the larger elements.
    """
    finite = np.abs(whole_output[np.isfinite(whole_output)].astype(np.float64))
    median = np.median(finite) if len(finite) else 0
    sizes = np.abs(expected.astype(np.float64))
    gaps = np.abs(found.astype(np.float64) - expected)
    noise = gaps[sizes >= median].max(initial=0)
    errors: Array = gaps / np.where(gaps <= _NOISE_MARGIN * noise, np.maximum(sizes, median), sizes)
    errors[np.isnan(errors)] = np.inf
    return errors


def same_bytes(first: Array, second: Array) -> bool:
    addresses = first.ctypes.data, second.ctypes.data
    if addresses[0] == addresses[1] or first.nbytes != second.nbytes:
        return first.nbytes == second.nbytes
    return not _memcmp(*addresses, first.nbytes)


def _epsilon(buffer: Buffer) -> float:
    return 2**-7 if buffer.type == "bf16" else float(np.finfo(TYPES[buffer.type]).eps)


def as_numbers(kind: str, stored: Array) -> Array:
    """Returns a buffer's elements in a type that NumPy can compute with.

    bf16, which NumPy lacks, is converted to float32. Other types are returned unchanged.
    """
    return (stored.astype(np.uint32) << 16).view(np.float32) if kind == "bf16" else stored
