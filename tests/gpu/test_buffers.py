import tracemalloc

import numpy as np
import pytest

from cudascope.gpu import buffers
from cudascope.model.launches.arguments import Buffer, resolve
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError


@pytest.mark.parametrize("fill", ["range", "random:7", 1])
@pytest.mark.parametrize("kind", ["u8", "bf16", "f64"])
def test_working_in_pieces_changes_nothing(monkeypatch, kind, fill):
    buffer = Buffer("x", kind, 50, fill, "i % 20")
    whole = buffers.initial_contents(buffer)
    seen = buffers.view(buffer, whole, {})
    monkeypatch.setattr(buffers, "_PIECE", 7)
    assert np.array_equal(buffers.initial_contents(buffer), whole)
    assert buffers.view(buffer, whole, {}) == seen


def test_a_buffer_takes_little_more_than_its_size(monkeypatch):
    monkeypatch.setattr(buffers, "_PIECE", 1 << 14)
    buffer = Buffer("x", "u8", 1 << 22, "range", "i % 256")
    tracemalloc.start()
    buffers.view(buffer, buffers.initial_contents(buffer), {})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * buffer.size


def test_values_in_a_file_do_not_overflow_silently(tmp_path):
    np.save(path := str(tmp_path / "x.npy"), np.array([1e300]))
    with pytest.raises(BadInputError, match="don't fit f32"):
        buffers.initial_contents(Buffer("x", "f32", 1, path))


def test_numbers_as_c_programmers_write_them():
    (buffer, value) = resolve({"x": "f32[1e3]:0.5f", "n": "i32:0x1f"}, {}, Shape())
    assert (buffer.length, buffer.fill, value.value) == (1000, 0.5, 31)


def test_every_nan_stays_one_as_bfloat16(tmp_path):
    nans = np.array([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001, 0x7FC00000], np.uint32)
    np.save(tmp_path / "nans.npy", nans.view(np.float32))
    contents = buffers.initial_contents(Buffer("b", "bf16", 4, str(tmp_path / "nans.npy")))
    assert np.isnan((contents.astype(np.uint32) << 16).view(np.float32)).all()


def test_a_small_output_is_not_judged_by_the_size_of_its_neighbours():
    buffer, initial = Buffer("x", "f16", 1000, "zeros"), np.ones(1000, np.float16)
    expected, zeroed = initial.copy(), initial.copy()
    expected[:100], zeroed[:100] = 0.001, 0
    found = buffers.difference(buffer, zeroed, expected, initial)
    assert found.count == 100 and found.error > found.rounding


def is_rounding(found, expected):
    buffer = Buffer("x", "f32", len(expected), "zeros")
    differs = buffers.difference(buffer, found, expected, np.zeros_like(expected))
    return differs.error is not None and differs.error <= differs.rounding


@pytest.mark.parametrize("others_are_rounded", [False, True])
def test_small_elements_that_were_never_written_are_not_rounding(others_are_rounded):
    expected = 2 * np.arange(1 << 20, dtype="f4") + 1
    found = np.nextafter(expected, np.float32(0)) if others_are_rounded else expected.copy()
    found[:8] = 0
    assert not is_rounding(found, expected)


def test_integers_stored_among_floats_are_compared():
    expected = np.random.default_rng(0).random(4096, "f4") + 1
    expected[3::4] = np.arange(1, 1025, dtype="i4").view("f4")
    found = expected.copy()
    found[3::4] = 0
    assert not is_rounding(found, expected)


@pytest.mark.parametrize("sums", [64, 4096])
@pytest.mark.parametrize("seed", range(5))
def test_sums_that_cancel_may_be_added_in_another_order(sums, seed):
    terms = np.random.default_rng(seed).standard_normal((256, sums), "f4")
    terms[-1, :4] = -terms[:-1, :4].sum(0)
    assert is_rounding(terms[::-1].cumsum(0)[-1], terms.cumsum(0)[-1])
