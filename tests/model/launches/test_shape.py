import pytest

from cudascope.model.launches.shape import Shape, describe_dim3, format_dim3, parse_dim3
from cudascope.model.problems import BadInputError


@pytest.mark.parametrize(
    ("text", "dim"),
    [
        ("256", (256, 1, 1)),
        ("32,8", (32, 8, 1)),
        ("32x8x2", (32, 8, 2)),
        ("32 × 8", (32, 8, 1)),
        ("(4, 5, 6)", (4, 5, 6)),
        ("4 5", (4, 5, 1)),
        ("0", (0, 1, 1)),
        ("4294967295", (2**32 - 1, 1, 1)),
    ],
)
def test_parse_dim3(text, dim):
    assert parse_dim3(text) == dim


@pytest.mark.parametrize("text", ["", "a", "-1", "1.5", "1,,2", "1,2,3,4", "4294967296"])
def test_what_is_not_a_dim3_is_refused(text):
    with pytest.raises(BadInputError):
        parse_dim3(text)


@pytest.mark.parametrize("text", ["256", "32,8", "1,1,64", "1,0"])
def test_format_dim3_drops_only_trailing_ones(text):
    assert format_dim3(parse_dim3(text)) == text


def test_a_size_on_screen_is_not_mistaken_for_one_number_and_can_be_typed():
    assert describe_dim3((10, 960, 1)) == "10x960"
    assert parse_dim3("10x960") == (10, 960, 1)


def test_a_shape_counts_over_all_three_axes():
    shape = Shape(grid=(2, 3, 4), block=(8, 4, 2))
    assert (shape.blocks, shape.block_threads) == (24, 64)
