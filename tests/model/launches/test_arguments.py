import struct

import pytest

from cudascope.model.launches.arguments import Buffer, Scalar, resolve, unpack_number, with_value
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError

SHAPE = Shape(grid=(2, 1, 1), block=(32, 1, 1))


def test_lengths_can_name_values_and_the_shape():
    specs = {"out": "f32[2 * n + threads]:1.5", "n": "i32:0x10", "seeded": "u8[4]:random:7"}
    assert resolve(specs, {"out": "i + n"}, SHAPE) == [
        Buffer("out", "f32", 96, 1.5, "i + n"),
        Scalar("n", "i32", 16),
        Buffer("seeded", "u8", 4, "random:7"),
    ]


@pytest.mark.parametrize(
    ("spec", "edit", "result"),
    [
        ("i32:5", "7", "i32:7"),
        ("i32:5", "i64:7", "i64:7"),
        ("f32[n]:zeros", "range", "f32[n]:range"),
        ("f32[n]:zeros", "f32[8]", "f32[8]"),
    ],
)
def test_an_edit_keeps_what_it_does_not_say(spec, edit, result):
    assert with_value(spec, edit) == result


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("5", "needs a type"),
        ("u8:256", "does not fit u8"),
        ("u32:-1", "does not fit u32"),
        ("f16:1e9", "does not fit f16"),
        ("i32:nan", "does not fit i32"),
        ("i32", "needs a value"),
        ("f32[-1]", "whole number"),
        ("f32[m]", "m is not one of"),
        ("f32[1 / 0]", "division by zero"),
        ("f32[__import__('os')]", "only numbers"),
        ("f32[1 << 99999999999]", "shift"),
    ],
)
def test_a_bad_argument_is_named(spec, words):
    with pytest.raises(BadInputError, match=f"argument x: .*{words}"):
        resolve({"x": spec}, {}, SHAPE)


@pytest.mark.parametrize("number", [0.1, 1.0000001, 12345678, 16777215, 3.4028235e38, 1e-45])
def test_a_float_is_shown_with_enough_digits_to_give_the_same_bits(number):
    data = struct.pack("<f", number)
    assert struct.pack("<f", unpack_number(data, "f32")) == data


def test_a_float_is_shown_without_needless_digits():
    assert unpack_number(struct.pack("<f", 0.1), "f32") == 0.1
    assert unpack_number(struct.pack("<d", 1 / 3), "f64") == 1 / 3
