import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cudascope.model.kernels.lookalikes import fit_names
from cudascope.model.kernels.names import (
    fit_name,
    full_name,
    short_name,
    stable_symbol,
    template_name,
)

BLUR = "_ZN3img6detail4blurIfLi5ENS_4TileILi16ELi8EEEEEvPKT_i"


def private_kernel(path_hash, process, file="n_cu"):
    """What nvcc calls a kernel in an anonymous namespace under -rdc=true."""
    unit = f"_{path_hash}_{len(file)}_{file}_b4566a9d_{process}"
    scope = f"_GLOBAL__N_{unit}"
    return f"__nv_static_{len(unit)}_{unit}__ZN3ns2{len(scope)}{scope}4fillEPi"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (None, "(unnamed)"),
        ("saxpy", "saxpy"),
        ("_Z4walki", "walk(int)"),
        ("walk(int)", "walk(int)"),
        ("_Zbroken", "_Zbroken"),
        ("$_Z7descendPi$_Z4walki", "walk(int)"),
        ("_ZN34_INTERNAL_70344aa6_4_a_cu__Z4walki4leafEi", "leaf(int)"),
        ("__nv_static_25__70344aa6_4_a_cu__Z4walki__Z4statPi", "stat(int*)"),
        (private_kernel("28575af0", 7471), "ns2::(anonymous namespace)::fill(int*)"),
    ],
)
def test_full_name(symbol, name):
    assert full_name(symbol) == name


@pytest.mark.parametrize(
    ("symbol", "short", "template"),
    [
        (None, "(unnamed)", "(unnamed)"),
        ("saxpy", "saxpy", "saxpy"),
        (BLUR, "img::detail::blur<float, 5, img::Tile<16, 8>>", "img::detail::blur"),
        (private_kernel("28575af0", 7471), "ns2::fill", "ns2::fill"),
        ("void <unnamed>::fill<(int)3>(int *)", "fill<(int)3>", "fill"),
        ("_Z4eachIZ4mainEUlvE_EvT_", "each<main::'lambda'()>", "each"),
        ("_ZZ1gvENKUlvE_clEv", "g()::'lambda'()::operator()", "g()::'lambda'()::operator()"),
        ("_Z5applyIXadL_Z3negfEEEvPFffE", "apply<&neg(float)>", "apply"),
        ("_ZNK3VecIfEltERKS0_", "Vec<float>::operator<", "Vec::operator<"),
        ("_ZNK3VecIfEptEv", "Vec<float>::operator->", "Vec::operator->"),
        ("_ZNK3VeccvjEv", "Vec::operator unsigned int", "Vec::operator unsigned int"),
        ("_Z3sumIiE4PairIT_jEv", "sum<int>", "sum"),
        ("_Z4walki.1", "walk", "walk"),
    ],
)
def test_short_and_template_names(symbol, short, template):
    assert (short_name(symbol), template_name(symbol)) == (short, template)


@pytest.mark.parametrize(
    ("width", "name"),
    [
        (45, "img::detail::blur<float, 5, img::Tile<16, 8>>"),
        (44, "img::detail::blur<float, 5, img::Tile<…>>"),
        (30, "img::detail::blur<…>"),
        (19, "…::detail::blur<…>"),
        (10, "…::blur<…>"),
        (7, "blur<…>"),
        (4, "blur"),
        (3, "bl…"),
        (0, ""),
    ],
)
def test_fitting_gives_up_the_own_name_last(width, name):
    assert fit_name(BLUR, width) == name


def test_stable_symbol_ignores_the_checkout_but_not_the_file():
    here, there = private_kernel("28575af0", 7471), private_kernel("be1ccd72", 123456)
    other_file = private_kernel("28575af0", 7471, file="m_cu")
    assert stable_symbol(here) == stable_symbol(there) != stable_symbol(other_file)
    assert full_name(stable_symbol(here)) == full_name(here)
    assert stable_symbol(BLUR) == BLUR


@pytest.mark.parametrize(
    "shape",
    [
        "_Z4eachIZN34_INTERNAL_{}_4_a_cu__Z4walki1gEvEUlvE_EvT_",
        "_ZN58_INTERNAL_36_tmpxft_{0}_00000000_7_a_cpp1_ii_{0}4leafEi",
        "_INTERNAL_{}_4_a_cu__Z4walki::leaf(int)",
    ],
)
def test_stable_symbol_drops_the_hashes_of_static_functions(shape):
    assert stable_symbol(shape.format("70344aa6")) == stable_symbol(shape.format("000013a3"))


PIECES = [*"<>(){}$ ,4\0é", "::", "operator", "void ", "_Z", "_INTERNAL_4_", "__nv_static_2_", BLUR]


@seed(1)
@settings(max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join), st.integers(0, 60))
def test_any_text_is_a_name(symbol, width):
    assert len(fit_name(symbol, width)) <= width
    assert len(template_name(symbol)) <= len(short_name(symbol)) <= len(full_name(symbol))
    assert isinstance(stable_symbol(symbol), str)


def test_lookalikes_keep_the_arguments_in_which_they_differ():
    policy = "lib::detail::policy_hub<lib::detail::wrapped<lib::pointer<float>>>::policy500"
    symbols = [
        f"void lib::detail::apply<{policy}, {rest}>(float*)"
        for rest in ("long, square", "int, square", "long, clamp", "unsigned long, clamp")
    ]
    assert len({fit_name(each, 36) for each in symbols}) == 1
    fitted = fit_names([*symbols, BLUR], 36)
    assert [fitted[each] for each in symbols] == [
        "apply<…long…square…>",
        "apply<…int…square…>",
        "apply<…long…clamp…>",
        "apply<…unsigned long…clamp…>",
    ]
    assert fitted[BLUR] == fit_name(BLUR, 36)


@seed(1)
@settings(max_examples=200, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1).map("".join)), st.integers(0, 30))
def test_lookalikes_still_fit(symbols, width):
    assert all(len(name) <= width for name in fit_names(symbols, width).values())


@pytest.mark.parametrize("width", range(30, 41))
def test_a_shared_name_gives_way_to_the_argument_that_differs(width):
    functors = {
        "FillFunctor": "at::native::FillFunctor<long>, std::array<char*, 1ul>",
        "MulFunctor": "at::native::AUnaryFunctor<float, float, float, "
        "at::native::binary_internal::MulFunctor<float> >, std::array<char*, 2ul>",
        "launch_clamp_scalar": "at::native::launch_clamp_scalar(at::TensorIteratorBase&, "
        "c10::Scalar)::'lambda'()::operator()() const::'lambda'(float), std::array<char*, 2ul>",
    }
    symbols = {
        word: f"void at::native::vectorized_elementwise_kernel<4, {each} >(int)"
        for word, each in functors.items()
    }
    fitted = fit_names(symbols.values(), width)
    for word, symbol in symbols.items():
        assert fitted[symbol].startswith("vector") and word in fitted[symbol]
        assert len(fitted[symbol]) <= width


def test_lookalikes_may_differ_only_in_the_order_of_their_arguments():
    pairs = ("float, double", "double, float")
    symbols = [f"void gemm<lib::very::long_policy_name, {each}>()" for each in pairs]
    fitted = fit_names(symbols, 24)
    assert [fitted[each] for each in symbols] == ["gemm<…float…double…>", "gemm<…double…float…>"]


@pytest.mark.parametrize("width", [16, 20, 26])
def test_long_names_keep_the_words_in_which_they_differ(width):
    ends = [(tile, version) for tile in ("warp", "block") for version in ("v1", "v2")]
    names = [f"sgemm_shared_memory_double_buffered_{tile}_tiling_{v}" for tile, v in ends]
    fitted = fit_names(names, width)
    for name, (tile, version) in zip(names, ends, strict=True):
        assert tile in fitted[name]
        assert fitted[name].endswith(version)
        assert len(fitted[name]) <= width


def test_overloads_get_as_much_of_their_parameters_as_fits():
    assert fit_names(["_Z1kPf", "_Z1kPi"], 8) == {"_Z1kPf": "k(float…", "_Z1kPi": "k(int*)"}
