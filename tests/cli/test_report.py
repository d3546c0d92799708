import pytest

either_compiler = pytest.mark.parametrize(
    "compiler", ["NVRTC", pytest.param("nvcc", marks=pytest.mark.nvcc)]
)

CALLS = """
__device__ __noinline__ int down(int n) {
    volatile int pad[8]; pad[n & 7] = n;
    return n ? down(n - 1) + pad[n & 7] : 0;
}
__device__ __noinline__ int one(int) { return 1; }
__device__ int (*table[])(int) = {one, down};
__global__ void recursive(int* out) { *out = down(*out); }
__global__ void indirect(int* out) { *out = table[*out](3); }
__global__ void __launch_bounds__(128) plain(int* out) {
    __shared__ char tile[2000];
    tile[threadIdx.x] = *out; __syncthreads(); *out = tile[*out];
}
"""
HEAVY_CALLEE = """
__device__ __noinline__ float heavy(const float* in) {
    float kept[100];
    #pragma unroll
    for (int i = 0; i < 100; ++i) kept[i] = in[i];
    #pragma unroll 1
    for (int round = 0; round < in[100]; ++round) {
        #pragma unroll
        for (int i = 0; i < 100; ++i) kept[i] *= kept[(i + 1) % 100];
    }
    float sum = 0;
    #pragma unroll
    for (int i = 0; i < 100; ++i) sum += kept[i];
    return sum;
}
__global__ void caller(float* data) { *data = heavy(data); }
"""


@pytest.fixture
def report(cli, tmp_path):
    def of(code, *options):
        path = tmp_path / "my kernels.cu"
        path.write_bytes(code if isinstance(code, bytes) else code.encode())
        done = cli("report", path, "--json", "--gpu", "sm_90", *options)
        done.kernels = {k["name"].partition("(")[0]: k for k in done.json.get("kernels", ())}
        return done

    return of


@either_compiler
@pytest.mark.parametrize("flags", ["", "-G", "-rdc=true"])
def test_figures_and_what_the_compiler_is_silent_about(report, compiler, flags):
    done = report(CALLS, f"--nvcc-flags={flags}")
    assert done.code == 0
    assert done.json["compilers"][0].startswith(compiler)
    unbounded = {name: kernel["unbounded_stack"] for name, kernel in done.kernels.items()}
    assert unbounded == {"recursive": True, "indirect": True, "plain": False}
    plain = done.kernels["plain"]
    assert (plain["symbol"], plain["arch"]) == ("_Z5plainPi", "sm_90")
    assert (plain["shared"], plain["max_threads"]) == (2000, 128)
    (callee,) = done.kernels["recursive"]["callees"]
    assert callee["recursive"] and callee["stack_frame"] >= 32


@either_compiler
def test_the_linkers_figures_win(report, compiler):
    kernel = report(HEAVY_CALLEE, "--nvcc-flags=-rdc=true").kernels["caller"]
    assert kernel["registers"] > 100
    assert kernel["max_threads"] <= 512


@either_compiler
def test_a_register_cap_shows_as_spills(report, compiler):
    inlined = HEAVY_CALLEE.replace("__noinline__", "__forceinline__")
    kernel = report(inlined, "--nvcc-flags", "-maxrregcount 32").kernels["caller"]
    assert kernel["registers"] == 32
    assert kernel["spill_stores"] > 0


@either_compiler
def test_rdc_is_added_where_it_is_needed(report, compiler):
    done = report("__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }")
    assert done.kernels.keys() == {"child", "parent"}
    assert any("-rdc=true" in each["message"] for each in done.json["diagnostics"])


@either_compiler
def test_a_file_that_calls_into_another_has_rows_but_an_unknown_stack(report, compiler):
    done = report("__device__ int elsewhere(); __global__ void k(int* p) { *p = elsewhere(); }")
    assert (done.code, done.kernels["k"]["unbounded_stack"]) == (0, None)


@either_compiler
def test_a_compile_error_has_its_line(report, compiler):
    done = report("\n\n__global__ void k() { oops; }")
    (error,) = (each for each in done.json["diagnostics"] if each["severity"] == "error")
    assert (done.code, error["line"]) == (1, 3)
    assert error["file"].endswith("my kernels.cu")


@either_compiler
def test_a_file_saved_on_windows_reads_like_a_clean_one(report, compiler):
    saved = b"\xef\xbb\xbf// caf\xe9\r\n" + CALLS.replace("\n", "\r\n").encode()
    assert report(saved).json["kernels"] == report("// cafe\n" + CALLS).json["kernels"]


@pytest.mark.nvcc
@pytest.mark.all_headers
def test_the_flags_choose_the_architectures(cli, tmp_path):
    (tmp_path / "k.cu").write_text("#include <vector>\n__global__ void k() {}\nint main() {}")
    flags = "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a -O3 -c"
    kernels = cli("report", tmp_path / "k.cu", "--json", "--nvcc-flags", flags).json["kernels"]
    assert [each["arch"] for each in kernels] == ["sm_80", "sm_90a"]


@pytest.mark.parametrize("code", ["#include <vector>\n__global__ void k() {}", "int main() {}"])
def test_host_code_with_no_nvcc_names_the_remedy(report, code):
    done = report(code)
    assert done.code == 3
    assert "--nvcc" in done.err and "module load cuda" in done.err


def test_a_missing_header_of_ones_own_is_a_compile_error(report):
    assert report('#include "mine.h"\n__global__ void k() {}').code == 1


def test_the_table_reads_plainly(cli):
    done = cli("report", "--gpu", "h200", "--block", "1024")
    (line,) = (line for line in done.out.splitlines() if "window_sums" in line)
    assert line.split()[0] == "✗"
    assert line.split()[-3:] == ["512", "0%", "regs"]


@pytest.mark.parametrize("form", [(), ("--markdown",)])
def test_a_report_from_a_log_says_that_launch_bounds_are_unknown(cli, tmp_path, form):
    log = tmp_path / "build.log"
    log.write_text(
        "ptxas info    : Compiling entry function '_Z1kv' for 'sm_80'\n"
        "ptxas info    : Used 32 registers\n"
    )
    assert "Launch bounds are unknown" in " ".join(cli("report", str(log), *form).out.split())
    assert "Launch bounds are unknown" not in " ".join(cli("report", *form).out.split())


@pytest.mark.parametrize("arch", ["sm_80", "compute_80"])
def test_an_architecture_that_the_flags_name_is_not_blamed_on_the_compiler(cli, tmp_path, arch):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    done = cli("report", tmp_path / "k.cu", "--gpu", "h100", f"--nvcc-flags=-arch={arch}")
    assert "Code for sm_80 runs on sm_90 only from its PTX" in " ".join(done.out.split())
    assert "Name a compiler" not in done.out
