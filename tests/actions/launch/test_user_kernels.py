"""Getting a user's kernel ready to launch, which needs no GPU."""

import struct
import subprocess

import numpy as np
import pytest
from msgspec.structs import replace

from cudascope.actions.devices import local_gpu
from cudascope.actions.launch.arguments import still_fitting
from cudascope.actions.launch.diagnose import launch
from cudascope.actions.launch.lookup import find_launch, launch_among
from cudascope.actions.launch.predict import parameters_for, predict
from cudascope.compiler import signatures
from cudascope.compiler.nvrtc import Nvrtc
from cudascope.gpu.buffers import initial_contents, view
from cudascope.gpu.client import Worker
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.kernels.names import short_name
from cudascope.model.launches.arguments import Buffer
from cudascope.model.launches.job import Outcome
from cudascope.model.launches.launch import Source
from cudascope.model.launches.limits import LimitReading
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError
from cudascope.project.launches import SavedLaunch
from cudascope.readers.binaries.dwarf import read_members
from tests.actions.launch.user_kernels import (
    CHILDREN,
    COUNT_UP,
    EVERY_TYPE,
    MANY,
    RECURSIVE,
    SAXPY,
    written,
)
from tests.readers import made_binaries

H100 = find_gpu("h100")

either_compiler = pytest.mark.parametrize(
    "compiler", ["NVRTC", pytest.param("nvcc", marks=pytest.mark.nvcc)]
)


def launch_of(path, kernel=None, arguments=None, **rest):
    return replace(find_launch(str(path)), kernel=kernel, arguments=arguments or {}, **rest)


@pytest.fixture
def ready(bench):
    return lambda *given, **rest: predict(bench, launch_of(*given, **rest), H100)


@either_compiler
def test_a_plain_kernel_needs_no_arguments(ready, tmp_path, compiler):
    prediction = ready(written(tmp_path, SAXPY))
    assert prediction.build.compiler.title.startswith(compiler)
    assert prediction.binding.specs == {
        "n": "i32:threads",
        "a": "f32:1",
        "x": "f32[n]:range",
        "y": "f32[n]:zeros",
    }
    assert prediction.binding.assumed == ("n", "a", "x", "y")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"n": "1000"}, {"n": "i32:1000", "y": "f32[n]:zeros"}),
        ({"n": "10"}, {"y": "f32[threads]:zeros"}),
        ({"y": "f32[2100]:zeros"}, {"n": "i32:2100", "x": "f32[n]:range"}),
        ({"y": "[8]", "3": "random:7"}, {"n": "i32:8", "y": "f32[8]:random:7"}),
        ({"1": "f32:2.5", "x": "null"}, {"a": "f32:2.5", "x": "u64:0"}),
    ],
)
def test_what_is_assumed_follows_what_is_given(ready, tmp_path, given, expected):
    specs = ready(written(tmp_path, SAXPY), None, given).binding.specs
    assert specs.items() >= expected.items()


def test_a_matrix_gets_room_for_its_sides(ready, tmp_path):
    path = written(tmp_path, "__global__ void k(int M, int N, int K, int depth, float* c) {}")
    specs = ready(path, None, {"M": "100", "K": "50"}).binding.specs
    assert (specs["N"], specs["depth"], specs["c"]) == ("i32:16", "i32:1", "f32[M*K]:zeros")


@either_compiler
@pytest.mark.all_headers
def test_every_kind_of_value_is_packed_as_the_kernel_reads_it(ready, tmp_path, compiler):
    given = {"c": "-5", "mode": "EXACT", "small": "HIGH", "b": "1.5", "g": "7,0.5,1,2", "v": "3"}
    prediction = ready(written(tmp_path, EVERY_TYPE), None, given)
    by_name = {each.name: each for each in prediction.arguments}
    packed = {name: by_name[name].pack() for name in [*given, "h", "on", "big"]}
    assert packed == {
        "c": b"\xfb",
        "mode": struct.pack("<i", 5),
        "small": b"\xc8",
        "b": b"\xc0\x3f",
        "g": struct.pack("<b7xdhh4x", 7, 0.5, 1, 2),
        "v": struct.pack("<ff", 3, 3),
        "h": b"\x00\x3c",
        "on": b"\0",
        "big": struct.pack("<Q", 1),
    }
    assert by_name["points"] == Buffer("points", "f32", 3 * 256, "range")
    assert by_name["brains"].type == "bf16"


def test_bfloat16_buffers_are_filled_and_shown_as_numbers():
    buffer = Buffer("b", "bf16", 3, "range", "i")
    contents = initial_contents(buffer)
    assert contents.tolist() == [0, 0x3F80, 0x4000]
    shown = view(buffer, contents, {})
    assert (shown.head, shown.wrong) == (("0.0", "1.0", "2.0"), 0)


@pytest.mark.parametrize("suffix", [".ptx", ".cubin"])
def test_a_mangled_name_gives_types_but_no_names(ready, tmp_path, suffix):
    assert ready(written(tmp_path, SAXPY, suffix), None, {"0": "500"}).binding.specs == {
        "arg0": "i32:500",
        "arg1": "f32:1",
        "arg2": "f32[arg0]:range",
        "arg3": "f32[arg0]:zeros",
    }


@pytest.mark.parametrize("flags", ["-G", "-G -rdc=true"])
def test_a_debug_cubin_gives_names(ready, tmp_path, flags):
    path = written(tmp_path, CHILDREN * ("rdc" in flags) + COUNT_UP, ".cubin", flags=flags)
    assert list(ready(path, "count_up").binding.specs) == ["first", "out"]


@pytest.mark.parametrize("suffix", [".ptx", ".cubin"])
def test_an_unknown_type_is_asked_for(cli, tmp_path, suffix):
    path = written(tmp_path, COUNT_UP, suffix)
    done = cli("launch", path, "--arg", "0=i32:5", "--arg", "1=5")
    assert done.code == 2
    assert "--arg '1=f32[1024]:zeros' or --arg '1=i64:1'" in done.err
    assert "'0=" not in done.err
    assert cli("launch", path, "--arg", "0=i32:5", "--arg", "1=i32[256]").code == 3


@pytest.mark.parametrize(
    ("parameter", "suffix", "words"),
    [
        ("List p", ".cu", "p (List) can't be made here: it is a struct that holds a pointer"),
        ("const List* p", ".cu", "it points to a struct that holds a pointer"),
        ("Heir p", ".cu", "it is a struct that holds a pointer"),
        ("float** p", ".cu", "it points to a pointer"),
        ("float* const* p", ".cubin", "it points to a pointer"),
        ("cudaTextureObject_t p", ".cu", "it is a texture"),
        ("int (*p)(int)", ".cu", "it is a function pointer"),
        ("int (*p)(int, int)", ".ptx", "it is a function pointer"),
        ("Either p", ".cu", "it is a union"),
        ("List p", ".cubin", "For a struct that holds pointers"),
    ],
)
def test_what_cannot_be_expressed_points_to_run(cli, tmp_path, parameter, suffix, words):
    code = f"""struct List {{ int n; float* items; }}; struct Heir : List {{ int more; }};
    union Either {{ int i; float f; }};
    __global__ void k(int n, {parameter}) {{ {"n = p->n;" * ("List*" in parameter)} }}"""
    done = cli("launch", written(tmp_path, code, suffix))
    assert done.code == 2
    assert words in " ".join(done.err.split())
    assert "cudascope run" in " ".join(done.err.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--arg", "m=1"], "it takes n, a, x, y"),
        (["--arg", "4=1"], "no argument '4'"),
        (["--arg", "n="], "NAME=VALUE"),
        (["--arg", "n=1.5"], "does not fit i32"),
        (["--arg", "n=f32:1"], "takes int, not f32"),
        (["--arg", "n=i64:1"], "takes 4 bytes there"),
        (["--arg", "x=f64[8]"], "takes const real*, not a buffer of f64"),
        (["--arg", "x=float[8]"], "needs a type"),
        (["--arg", "x={f32,f99}:1"], "needs a type"),
        (["--arg", "x=absent.npy"], "absent.npy: No such file"),
        (["--kernel", "blur"], "It has: saxpy. A template needs its arguments"),
        (["--kernel", "blur<5>"], "can't instantiate blur<5>"),
    ],
)
def test_bad_usage_comes_before_no_gpu(cli, tmp_path, arguments, words):
    done = cli("launch", written(tmp_path, SAXPY), *arguments)
    assert (done.code, done.out) == (2, "")
    assert words in " ".join(done.err.split())


def test_a_file_with_no_code_is_refused(cli, tmp_path):
    (tmp_path / "build.log").write_text("ptxas info : Used 8 registers")
    for name, words in (("build.log", "no code to launch"), ("absent.cu", "no such file")):
        done = cli("launch", tmp_path / name)
        assert (done.code, words in done.err) == (2, True)


def test_a_npy_file_gives_its_length_and_an_unknown_type(ready, tmp_path):
    np.save(data := tmp_path / "data.npy", np.arange(12, dtype=np.int16).reshape(3, 4))
    specs = ready(written(tmp_path, SAXPY), None, {"x": str(data)}).binding.specs
    assert (specs["x"], specs["n"]) == (f"f32[12]:{data}", "i32:12")
    bare = ready(written(tmp_path, COUNT_UP, ".ptx"), None, {"0": "i32:1", "1": str(data)})
    assert bare.binding.specs["arg1"] == f"i16[12]:{data}"
    data.write_text("not an array")
    with pytest.raises(BadInputError, match="argument x: can't use"):
        ready(written(tmp_path, SAXPY), None, {"x": str(data)})


@either_compiler
def test_kernels_are_found_or_instantiated_by_name(ready, tmp_path, compiler):
    path = written(tmp_path, MANY)
    for name, found, parameters in [
        ("shift<float,5>", "img::detail::shift<float, 5, 1>", ["in", "out"]),
        ("detail::shift<wide, 2+1>", "img::detail::shift<double, 3, 1>", ["in", "out"]),
        ("constant<2>", "constant<2u>", ["out"]),
        ("constant<3>", "constant<3u>", ["out"]),
        ("hidden_template<7>", "hidden_template<7>", ["out"]),
        ("hidden", "hidden", ["value", "out"]),
        ("own", "own", ["value", "out"]),
        ("twice(float*)", "twice", ["out"]),
    ]:
        prediction = ready(path, name)
        assert short_name(prediction.kernel.symbol) == found
        assert list(prediction.binding.specs) == parameters
    with pytest.raises(BadInputError, match=r"twice\(\w+\*\); twice\("):
        ready(path, "twice")
    bounded = ready(path, "hidden_template<7>", launch_bounds=64)
    assert bounded.kernel.bounds.max_threads == 64
    assert (path.read_text(), list(path.parent.iterdir())) == (MANY, [path])


def test_predicting_again_compiles_nothing(ready, tmp_path, monkeypatch):
    path = written(tmp_path, MANY)
    for _ in range(3):  # a file saved within a clock tick of its build is built once more
        first = ready(path, "shift<int,1>")
    monkeypatch.setattr(Nvrtc, "compile", None)
    assert ready(path, "shift<int,1>", limits={"stack": 4096}).build is first.build


def test_examples_need_no_debug_build(bench, monkeypatch):
    monkeypatch.setattr(signatures, "build", None)
    assert predict(bench, find_launch("saxpy"), H100).binding.assumed == ()


def test_an_edited_signature_keeps_what_still_fits(bench, tmp_path):
    given = {"n": "100", "a": "2.5", "x": "[n]:random", "y": "[2*n]"}
    code = "__global__ void k(long n, int a, double* x) {}"
    chosen = launch_of(written(tmp_path, code), None, given)
    kept = still_fitting(chosen, parameters_for(bench, chosen, H100))
    assert kept.arguments == {"n": "100", "x": "[n]:random"}
    assert predict(bench, kept, H100).binding.specs["x"] == "f64[n]:random"


def test_a_binary_gives_the_code_that_the_driver_would_pick(ready, tmp_path):
    old, own = (made_binaries.compiled(SAXPY, arch) for arch in ("sm_75", "sm_90"))
    cubins = {
        75: made_binaries.entry(old.cubin, number=75),
        90: made_binaries.entry(own.cubin, number=90),
    }
    ptx = made_binaries.entry(old.ptx.encode(), made_binaries.PTX, 75)

    def holding(name, *entries):
        (tmp_path / name).write_bytes(made_binaries.host_elf(made_binaries.fatbin(*entries)))
        return ready(tmp_path / name)

    assert holding("both.o", cubins[75], cubins[90], ptx).build.cubin == own.cubin
    from_ptx = holding("portable.o", cubins[75], ptx)
    assert (from_ptx.kernel.arch, from_ptx.kernel.unbounded_stack) == ("sm_90", False)
    assert short_name(holding("only-ptx.o", ptx).kernel.symbol) == "saxpy"
    stranded = holding("old.o", cubins[75]).verdict
    assert (stranded.code, stranded.findings[0].cause) == (209, "architecture")


@pytest.mark.usefixtures("replayed_gpu")
@pytest.mark.parametrize(
    ("code", "need", "finding", "unchecked"),
    [
        (RECURSIVE, 10_000, [("stack-overflow", "proved")], []),
        (SAXPY, 10_000, [("bad-address", "possible")], []),
        (SAXPY, 1 << 30, [("bad-address", "possible")], []),
        (SAXPY, 0, [], ["stack-overflow"]),
        (CHILDREN, 0, [], ["stack-overflow", "pending-launches"]),
    ],
    ids=["recursive", "its-code-is-bounded", "wild", "passes", "children"],
)
def test_a_cubin_gets_the_stack_experiment(
    cli, tmp_path, monkeypatch, code, need, finding, unchecked
):
    def faults_below_its_need(worker, job, *_):
        granted = {"stack": 1024, "heap": 8 << 20, "pending": 2048, "printf_fifo": 8 << 20}
        readings = {key: LimitReading(granted=n) for key, n in (granted | job.limits).items()}
        passing = Outcome(limits=readings, free_memory=70 << 30)
        fits = job.call is None or readings["stack"].granted >= need
        return passing if fits else replace(passing, code=700, stage="synchronize")

    monkeypatch.setattr(Worker, "run", faults_below_its_need)
    options = ["--kernel", "parent"] * (code == CHILDREN)
    path = written(tmp_path, code, ".cubin", flags="-rdc=true" * (code == CHILDREN))
    done = cli("launch", path, *options, "--json").json
    assert [(each["cause"], each["confidence"]) for each in done["findings"]] == finding
    assert done["unchecked"] == unchecked
    if unchecked:
        tuned = cli("tune", path, *options, "--json").json
        assert tuned["status"] == ("inconclusive" if code == CHILDREN else "already-passes")
        assert tuned["unchecked"] == list(unchecked)


def test_a_cubin_cannot_be_compiled_again(cli, tmp_path):
    path = written(tmp_path, SAXPY, ".cubin")
    for option in (["--launch-bounds", "64"], ["--nvcc-flags", "-G"]):
        done = cli("launch", path, *option)
        assert (done.code, "compiled already" in " ".join(done.err.split())) == (2, True)


@pytest.mark.nvcc
def test_separately_compiled_code_is_launched_from_its_program(ready, tmp_path):
    source = written(tmp_path, CHILDREN + "int main() { parent<<<1, 1>>>(nullptr); }")
    for command in (["-dc", source, "-o", "k.o"], ["k.o", "-o", "app"]):
        target = "-gencode=arch=compute_90,code=sm_90"
        subprocess.run(["nvcc", target, *command], cwd=tmp_path, check=True)
    assert ready(tmp_path / "app", "parent").kernel.linked
    with pytest.raises(BadInputError, match="not linked yet"):
        ready(tmp_path / "k.o", "parent")


@pytest.mark.usefixtures("replayed_gpu")
@pytest.mark.parametrize(
    ("buffer", "confidence"),
    [
        (Buffer("out", "i32", 256, "zeros"), "possible"),
        (Buffer("out", "i32", 8, "zeros", expect="1"), "possible"),
        (Buffer("out", "i32", 256, "zeros", expect="1"), "proved"),
        (None, "proved"),
    ],
)
def test_a_buffer_that_may_be_too_short_leaves_a_bad_address_unproved(
    bench, tmp_path, monkeypatch, buffer, confidence
):
    limits = {"stack": LimitReading(granted=1024)}
    monkeypatch.setattr(Worker, "run", lambda *_: Outcome(700, "synchronize", limits=limits))
    ready = predict(
        bench, replace(launch_of(written(tmp_path, SAXPY)), shape=Shape()), local_gpu(None)
    )
    (finding,) = launch(bench, replace(ready, arguments=[buffer] if buffer else [])).findings
    assert (finding.cause, finding.confidence) == ("bad-address", confidence)
    assert ("may be too short" in finding.evidence[0]) == (confidence == "possible")


def test_a_launch_is_saved_whole_and_moves_with_its_folder(tmp_path):
    shape = Shape((4, 2, 1), (32, 1, 1), 65536, True, True, (2, 1, 1))
    given = {"in": f"[8]:{tmp_path}/data.npy", "0": "i32:5"}
    chosen = launch_of(written(tmp_path, MANY), "shift<float,5>", given, shape=shape)
    chosen = replace(chosen, limits={"stack": 4096}, launch_bounds=64, timeout=2.0)
    saved = SavedLaunch.of(chosen, tmp_path)
    assert (saved.file, saved.arguments["in"]) == ("my kernels/k.cu", "[8]:data.npy")
    assert saved.to_launch(chosen.name, tmp_path) == chosen


def test_a_struct_is_packed_at_the_compilers_offsets(ready, tmp_path):
    code = """
    struct Inner { int a; char b; };
    struct Camera { int w, h; float4 at; Inner inner; char last; };
    __global__ void k(Camera camera) {}"""
    prediction = ready(written(tmp_path, code), None, {"camera": "1,2,3,4,5,6,7,8,9"})
    [argument] = prediction.binding.arguments(prediction.launch)
    assert argument.pack() == struct.pack("2i8x4fib3xb7x", *range(1, 10))


def test_a_file_of_structs_is_copied_byte_for_byte(ready, tmp_path):
    code = "struct Part { float x; int id; };"
    code += "__global__ void k(Part* parts, int n) { parts->id = n; }"
    stored = np.array([(1.5, 1000), (2.5, 2000), (3.5, 3000)], "f4,i4")
    np.save(tmp_path / "parts.npy", stored)
    np.save(tmp_path / "odd.npy", np.zeros(3, "u4"))
    path = written(tmp_path, code)
    prediction = ready(path, None, {"parts": str(tmp_path / "parts.npy")})
    parts, count = prediction.binding.arguments(prediction.launch)
    assert (initial_contents(parts).tobytes(), count.value) == (stored.tobytes(), 3)
    with pytest.raises(BadInputError, match="not a whole number of 8-byte elements"):
        ready(path, None, {"parts": str(tmp_path / "odd.npy")})


@pytest.mark.parametrize(
    ("declared", "kind"), [("float", "i32"), ("unsigned", "f32"), ("unsigned long long", "f64")]
)
def test_a_buffer_of_another_kind_of_number_is_refused(ready, tmp_path, declared, kind):
    path = written(tmp_path, f"__global__ void k({declared}* x) {{}}")
    with pytest.raises(BadInputError, match=f"not a buffer of {kind}"):
        ready(path, None, {"x": f"{kind}[8]:1"})


@pytest.mark.parametrize(
    ("parameters", "length"), [("int nx, int ny, int nz", 16**3), ("int threads", 256)]
)
def test_an_assumed_buffer_covers_the_assumed_sizes(ready, tmp_path, parameters, length):
    prediction = ready(written(tmp_path, f"__global__ void k(float* v, {parameters}) {{}}"))
    assert prediction.binding.arguments(prediction.launch)[0].length == length


def test_a_template_in_two_namespaces_must_be_told_apart(ready, tmp_path):
    template = "{ template <char C> __global__ void k() {} }"
    path = written(tmp_path, f"namespace a {template} namespace b {template}")
    with pytest.raises(BadInputError, match="a::k, b::k"):
        ready(path, "k<'x'>")
    assert short_name(ready(path, "b::k<'x'>").kernel.symbol).startswith("b::k<")


def test_a_float_argument_needs_the_kernels_own_type(ready, tmp_path):
    source = written(tmp_path, EVERY_TYPE)
    assert ready(source, arguments={"b": "bf16:1"}).binding.specs["b"]
    with pytest.raises(BadInputError, match="argument b: the kernel takes __nv_bfloat16, not f16"):
        ready(source, arguments={"b": "f16:1"})


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_size_of_the_parameters_has_their_padding(bench, tmp_path, arch):
    source = Source(str(written(tmp_path, "__global__ void k(char c, double d) {}")))
    assert bench.build(source, arch).report.kernels[0].parameter_bytes == 16


@pytest.mark.parametrize(
    ("typed", "file"),
    [("add", "b.cu"), ("(anonymous namespace)::add(a::T*)", "b.cu"), ("ad", "a.cu")],
)
def test_a_typed_name_goes_to_the_file_that_has_it_as_a_word(tmp_path, typed, file):
    (tmp_path / "a.cu").write_text("// takes an address")
    (tmp_path / "b.cu").write_text("__global__ void add(int* x) {}")
    sources = [Source(str(tmp_path / name)) for name in ("a.cu", "b.cu")]
    assert launch_among(sources, typed).source.path == str(tmp_path / file)


def test_the_elements_of_a_matrix_in_a_struct_have_both_indices(tmp_path):
    code = "struct M { float m[2][2]; }; __global__ void k(M a) {}"
    cubin = written(tmp_path, code, ".cubin", flags="-G")
    members = {each.name: each.offset for each in read_members(cubin, "_Z1k1M", [(0, 16)])}
    assert (members["a.m[0][1]"], members["a.m[1][0]"]) == (4, 8)
