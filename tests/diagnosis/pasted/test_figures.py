import pytest

from cudascope.actions.explain import explain
from cudascope.diagnosis.pasted.context import Given
from cudascope.diagnosis.pasted.scanner import TextScanner
from cudascope.model.hardware.catalogue import find_gpu

REFUSED = "CUDA error: too many resources requested for launch"


def ptxas(name="sum", registers=128, arch="sm_50", frame=0, shared=0):
    symbol = f"_Z{len(name)}{name}Pf"
    return (
        f"ptxas info    : Compiling entry function '{symbol}' for '{arch}'\n"
        f"ptxas info    : Function properties for {symbol}\n"
        f"    {frame} bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
        f"ptxas info    : Used {registers} registers, {shared} bytes smem, 352 bytes cmem[0]\n"
    )


def first(text, gpu=None):
    return explain(text, Given(gpu and find_gpu(gpu))).findings[0]


def test_a_name_that_starts_with_kernel_is_kept_as_it_is():
    finding = first(f"{ptxas('kernel_a')}k<<<8, 1024>>>\n{REFUSED}")
    assert finding.summary.startswith("kernel_a uses 128 registers")


@pytest.mark.parametrize("order", [1, -1])
def test_a_ptxas_block_and_an_old_code_give_the_arithmetic(order):
    finding = first("".join([ptxas(), "cudaLaunch returned (0x7)\n"][::order]))
    assert finding.summary == (
        "sum uses 128 registers per thread on sm_50: "
        "at most 512 threads; for 1,024, cap at 64 registers."
    )
    assert finding.confidence == "possible"  # the block's size is not in the text
    assert "-maxrregcount=64" in [fix.code for fix in finding.fixes]


@pytest.mark.parametrize(
    "launch",
    [
        "sum<<<blocks, 768>>>(x);",
        "sum<<<(4,1,1),(32,24,1)>>>",
        " grid=(1,1,1),  block=(768,1,1)",
        "Grid [316x1x1] | Block [32x24x1]",
        "threads per block: 768",
    ],
)
def test_a_block_beside_the_error_proves_it(launch):
    (finding,) = explain(f"{ptxas(registers=82)}{REFUSED}\n{launch}").findings
    assert finding.confidence == "proved"
    assert "at most 640 threads" in finding.summary
    assert "768" in finding.summary


@pytest.mark.parametrize(
    "prose",
    [
        "It fails with more than 512 threads per block.",
        "It works with 256 threads per block,",
        "A block size of 512 is fine, and so are blocks of 128 threads.",
        "The block size is 2048, I think, and it uses 20 registers.",
    ],
)
def test_a_number_in_a_sentence_is_no_fact(prose):
    explanation = explain(f"{ptxas()}{prose}\n{REFUSED}")
    finding = explanation.findings[0]
    assert (finding.cause, finding.confidence, explanation.remarks) == ("registers", "possible", ())
    assert "at most 512 threads" in finding.summary
    assert finding.fixes[0].code == "__launch_bounds__(1024)"


def test_registers_in_a_sentence_suggest_a_block_but_prove_nothing():
    finding = first(f"It takes 162 registers per thread.\n{REFUSED}")
    assert ("at most 384 threads" in finding.summary, finding.confidence) == (True, "possible")
    assert explain(f"It takes 20 registers per thread.\n{REFUSED}").remarks == ()


def test_a_valid_block_is_ruled_out_and_makes_no_other_figure_certain():
    block = Given(block=(256, 1, 1))
    assert explain("9", block).findings[0].cause == "grid-size"
    far = "grid=(1,70000) block=(32,32)\n\n\n\nCUDA error: invalid argument"
    assert {each.confidence for each in explain(far, block).findings} == {"possible"}
    assert "this block" not in str(
        explain(ptxas(registers=32) + REFUSED, Given(block=(2048, 1, 1)))
    )


def test_a_size_that_the_opt_in_allows_is_not_sent_to_another_gpu():
    findings = explain("NVIDIA H100\nk<<<4,256,60000>>>\nCUDA error: invalid argument").findings
    assert "GPU with more" not in str(findings[0])
    assert sum("opt-in" in each.summary for each in findings) == 1


def test_only_the_failing_launchs_own_block_clears_the_registers():
    assert explain(f"block=256\n{ptxas()}{REFUSED}").remarks == ()
    assert "allow this block" in explain(f"{ptxas()}{REFUSED}\nblock=256").remarks[0]


def test_the_option_gives_the_block(cli):
    answer = cli("explain", "--json", "--block", "32,24", ptxas() + REFUSED).json
    (finding,) = answer["findings"]
    assert (finding["confidence"], "32×24 = 768" in finding["summary"]) == ("proved", True)


def test_a_block_further_off_only_suggests_it():
    assert first(f"block=1024\n{ptxas()}{REFUSED}").confidence == "possible"


def test_the_heaviest_kernel_leads_unless_one_is_named():
    build = ptxas("light", 72) + ptxas("heavy", 200) + ptxas("tiny", 20)
    assert [f.summary.split()[0] for f in explain(build + REFUSED).findings[:2]] == [
        "heavy",
        "light",
    ]
    assert first(f"{build}light: {REFUSED}").summary.startswith("light uses 72")


def test_the_logs_gpu_picks_among_architectures_and_the_option_overrides_it():
    text = ptxas(arch="sm_80", registers=72) + ptxas(arch="sm_90", registers=168) + REFUSED
    assert (
        "72 registers per thread on sm_80"
        in first("Device 0: NVIDIA A100-SXM4-80GB\n" + text).summary
    )
    assert "168 registers per thread on sm_90" in first("NVIDIA A100\n" + text, "h100").summary


def test_a_jetson_has_half_the_registers():
    assert "at most 768 threads; for 1,024, cap at 32" in (
        first(ptxas(registers=35, arch="sm_62") + REFUSED).summary
    )
    assert "32,768" in first(f"NVIDIA Jetson Nano\n{REFUSED}").summary
    assert "32,768" not in str(explain("701", Given(find_gpu("h100"))).findings)


def test_few_registers_clear_that_cause():
    explanation = explain(ptxas(registers=32) + REFUSED)
    assert "32 registers allow any valid block on sm_50" in explanation.remarks[0]
    assert "more registers than the GPU allows" not in str(explanation.findings)


def test_numbas_figures():
    finding = first(
        "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES. The kernel uses 100 registers per thread and the "
        "launch block has 1024 threads, requiring 102400 registers per block, but the device "
        "limit is 65536."
    )
    assert "at most 512 threads" in finding.summary
    assert finding.fixes[0].code == "@cuda.jit(max_registers=64)"


def test_xlas_shape_is_judged():
    (finding,) = explain(
        "Failed to launch CUDA kernel: dot with block dimensions: 128x1x1 and grid dimensions: "
        "2x1x90000 and shared memory size: 65536: CUDA_ERROR_INVALID_VALUE: invalid argument"
    ).findings
    assert finding.summary == "A grid's z dimension can be at most 65,535; you asked for 90,000."


@pytest.mark.parametrize(
    ("static", "dynamic", "words", "confidence"),
    [
        (0, 65536, "without opt-in", "possible"),
        (20000, 32768, "of static plus 32 KiB", "possible"),
        (0, 131072, "at most 99 KiB, even with opt-in", "proved"),
        (65536, 0, "64 KiB of static", "proved"),
    ],
)
def test_the_four_shared_memory_cases(static, dynamic, words, confidence):
    build = ptxas(registers=20, arch="sm_86", shared=static)
    finding = first(f"{build}sum<<<1, 64, {dynamic}>>>\nCUDA error: invalid argument")
    assert words in finding.summary
    assert finding.confidence == confidence


def test_a_large_frame_explains_2():
    finding = first(ptxas(frame=65536, arch="sm_90") + "CUDA error: out of memory", "h200")
    assert (finding.cause, "16.5 GiB" in finding.summary) == ("stack-memory", True)


def test_a_stack_that_cannot_be_sized_puts_overflow_first():
    warning = (
        "ptxas warning : Stack size for entry function '_Z3sumPf' cannot be statically determined"
    )
    assert first(f"{ptxas()}{warning}\ncudaErrorIllegalAddress").cause == "stack-overflow"


def test_missing_code_gives_the_flag_for_the_logs_gpu():
    finding = first(
        f"{ptxas(arch='sm_90')}NVIDIA GeForce RTX 3090\ncudaErrorNoKernelImageForDevice"
    )
    assert "it is sm_86, and the build is for sm_90" in finding.summary
    assert "-gencode arch=compute_86,code=sm_86" in finding.fixes[0].code


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cudaMemcpyAsync(a, b, n): invalid argument", "arguments"),
        ("cudaFuncSetAttribute: invalid argument", "shared-memory"),
        ("cudaDeviceSetLimit: invalid argument", "limit"),
        ("cudaMallocHost: out of memory", "host-memory"),
    ],
)
def test_the_call_that_failed_reorders_the_causes(line, cause):
    assert first(line).cause == cause


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ("90.00 GiB. GPU 0 has a total capacity of 24.00 GiB", "Freeing memory can't help"),
        (
            "2.00 GiB. GPU 0 has a total capacity of 24.00 GiB of which 1.00 GiB is free. Of the "
            "allocated memory 16.00 GiB is allocated by PyTorch, and 6.50 GiB is reserved by "
            "PyTorch but unallocated.",
            "expandable_segments",
        ),
        (
            "20.00 MiB (GPU 0; 16.00 GiB total capacity; 1.00 GiB already allocated; 0 bytes free; "
            "1.00 GiB reserved in total by PyTorch)",
            "other processes hold the other 15 GiB",
        ),
        (
            "2.00 GiB. GPU 0 has a total capacity of 24.00 GiB of which 1.00 GiB is free. Of the "
            "allocated memory 5.00 GiB is allocated by PyTorch, and 12.00 GiB is reserved by "
            "PyTorch but unallocated.",
            "expandable_segments",
        ),
    ],
)
def test_pytorchs_memory_figures(figures, words):
    assert words in str(first(f"CUDA out of memory. Tried to allocate {figures}"))


def test_an_old_pytorchs_cache_is_not_put_down_to_other_processes():
    finding = first(
        "CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 8.00 GiB total capacity; "
        "4.00 GiB already allocated; 512.00 MiB free; 3.00 GiB cached)"
    )
    assert "cache 3 GiB" in finding.evidence[1]
    assert "fragmented" in finding.evidence[2]


@pytest.mark.parametrize(
    "size",
    [
        "GPU memory (3221225472 bytes) could not be allocated",
        "failed to cudaMalloc 3221225472 bytes",
    ],
)
def test_a_refused_size_counts_only_beside_the_error(size):
    error = "CUDA error 2"
    assert "3 GiB" in first(f"{error}\n{size}").summary
    assert "3 GiB" not in first(error + "\n" * 9 + size).summary


def test_a_missing_libcuda_explains_only_an_error_that_it_gives():
    missing = "could not open libcuda.so\n"
    assert first(f"{missing}cuInit returned 303").cause == "driver-install"
    assert first(f"{missing}{REFUSED}").cause == "registers"


@pytest.mark.parametrize(
    ("launched", "confidence"),
    [("sum", "proved"), ("ns::sum<float> ", "proved"), ("other", "possible"), ("f<8>", "possible")],
)
def test_the_logs_only_kernel_is_not_proved_to_be_the_one_launched(launched, confidence):
    assert first(f"{ptxas()}{launched}<<<4, 1024>>>: {REFUSED}").confidence == confidence


def test_a_light_kernel_does_not_clear_the_registers_of_another():
    build = ptxas(registers=10)
    assert "allow this block" in explain(f"{build}sum<<<4, 1024>>>: {REFUSED}").remarks[0]
    assert explain(f"{build}other<<<4, 1024>>>: {REFUSED}").remarks == ()


@pytest.mark.parametrize("suffix", ["Laptop GPU", "Max-Q", "with Max-Q Design"])
def test_a_laptops_card_in_a_log_is_not_taken_for_the_desktop_card(suffix):
    scanner = TextScanner()
    scanner.feed(f"GPU 0: NVIDIA GeForce RTX 3070 {suffix} (UUID: GPU-1)\n")
    scanner.finish()
    assert list(scanner.gpus) == ["RTX 3070 Laptop"]


@pytest.mark.parametrize(("own", "is_elsewhere"), [(2, True), (22, False)])
def test_memory_that_the_process_holds_outside_pytorch_is_its_own(own, is_elsewhere):
    finding = first(
        "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 24.00 GiB "
        f"of which 1.00 GiB is free. Including non-PyTorch memory, this process has {own}.00 GiB "
        "memory in use. Of the allocated memory 1.00 GiB is allocated by PyTorch, and 9.00 MiB is "
        "reserved by PyTorch but unallocated."
    )
    assert ("is not this process's" in str(finding)) == is_elsewhere


@pytest.mark.parametrize(
    ("launched", "confidence"),
    [
        ("sum<Vec<float>>", "proved"),
        ("if (n < 4) sum<float>", "proved"),
        ("other<Vec<float>>", "possible"),
        ("other<Vec<sum>, (bool)1>", "possible"),
    ],
)
def test_only_a_launch_of_the_kernel_itself_proves_its_registers_guilty(launched, confidence):
    assert first(f"{ptxas()}{launched}<<<1, 1024>>>(p);\n{REFUSED}").confidence == confidence
