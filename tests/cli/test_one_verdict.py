"""Every command gives one kernel on one GPU the same verdict."""

import pytest
from msgspec.structs import replace

from cudascope.actions.launch.lookup import find_launch
from cudascope.actions.launch.predict import predict
from cudascope.compiler.nvrtc import Nvrtc
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.launches.shape import Shape
from cudascope.readers.binaries.reader import read_each_cubin
from cudascope.readers.binaries.saved import saved_report
from tests.readers.made_binaries import PROGRAM, PTX, compiled, entry, fatbin, host_elf

SOURCE = 'extern "C" __global__ void __launch_bounds__(128) k() {}'
WIDE = 'extern "C" __global__ void wide() {}'
GPUS = ("t4", "a100", "4090", "h100")
# Each binary's images, and its error on each of those GPUs.
BINARIES = {
    "sm_80": (209, None, None, 209),
    "sm_80 compute_80": (209, None, None, None),
    "sm_75 sm_86": (None, 209, None, 209),
    "sm_86 sm_90": (209, 209, None, None),
    "sm_80 compute_75": (None, None, None, None),
}


def image(target, source):
    kind, number = target.split("_")
    built = compiled(source, f"sm_{number}")
    if kind == "sm":
        return entry(built.cubin, number=int(number))
    return entry(built.ptx.encode(), PTX, int(number), "zstd")


def program(folder, targets, source=SOURCE):
    path = folder / "app"
    path.write_bytes(host_elf(fatbin(*(image(each, source) for each in targets.split())), PROGRAM))
    return path


def code_of(document, key="error"):
    return document[key] and document[key]["code"]


@pytest.mark.parametrize("targets", BINARIES)
def test_the_commands_agree(cli, bench, tmp_path, targets):
    app = program(tmp_path, targets)
    compared = cli("check", app, *(f"--on={gpu}" for gpu in GPUS), "--json").json["gpus"]
    for gpu, code, among_others in zip(GPUS, BINARIES[targets], compared, strict=True):
        asking = app, "--gpu", gpu, "--json"
        checked = cli("check", *asking).json
        (in_table,) = cli("report", *asking).json["kernels"]
        (alone,) = cli("report", *asking, "--kernel", "k").json["kernels"]
        for each in (checked, among_others, in_table, alone):
            assert (each["launchable"], each["block"]) == (code is None, [128, 1, 1]), gpu
        assert code_of(checked) == code_of(among_others) == code, gpu
        assert predicted(bench, app, gpu).code == code, gpu


def predicted(bench, path, gpu, flags=""):
    launch = replace(find_launch(str(path), flags), shape=Shape(block=(128, 1, 1)))
    return predict(bench, launch, find_gpu(gpu)).verdict


@pytest.mark.parametrize(
    ("flags", "code"), [("-gencode arch=compute_80,code=sm_80", 209), ("-arch=sm_80", None)]
)
def test_they_agree_on_source_that_is_built_for_another_gpu(cli, bench, tmp_path, flags, code):
    path = tmp_path / "k.cu"
    path.write_text(SOURCE)
    asking = path, "--gpu", "h100", "--nvcc-flags", flags, "--json"
    assert code_of(cli("check", *asking).json) == code
    assert cli("report", *asking).json["kernels"][0]["launchable"] == (code is None)
    assert predicted(bench, path, "h100", flags).code == code


def test_a_report_names_the_error_of_its_refused_rows(cli, tmp_path):
    said = " ".join(cli("report", program(tmp_path, "sm_80"), "--gpu", "h100").out.split())
    assert "1 would fail with cudaErrorNoKernelImageForDevice (209)." in said


def test_a_saved_report_keeps_each_kernels_code(tmp_path):
    app = program(tmp_path, "sm_80 compute_80", SOURCE + WIDE)
    report = saved_report(app, lambda: read_each_cubin(app)).report
    assert [len(kernel.binary.code) for kernel in report.kernels] == [2, 2]
    assert saved_report(app, lambda: pytest.fail("it was read again")).report == report


def test_each_kernel_has_its_own_block_until_one_is_given(cli, tmp_path):
    app = program(tmp_path, "sm_90", SOURCE + WIDE)

    def rows(*options):
        kernels = cli("report", app, "--sort", "name", *options, "--json").json["kernels"]
        return [(each["block"][0], each["launchable"]) for each in kernels]

    assert rows() == [(128, True), (256, True)]
    assert rows("--block", 256) == [(256, False), (256, True)]


def test_a_required_block_is_the_kernels_own(cli, tmp_path):
    path = tmp_path / "k.ptx"
    header = ".version 8.0\n.target sm_80\n.address_size 64\n"
    path.write_text(header + ".visible .entry k() .reqntid 32, 16, 1 { ret; }\n")
    (row,) = cli("report", path, "--gpu", "a100", "--json").json["kernels"]
    assert (row["block"], row["launchable"]) == ([32, 16, 1], True)
    assert cli("check", path, "--gpu", "a100").code == 0


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ("--block 1,1,85", (1, 9)),
        ("--block 1,1,85 --gpu h100 --driver 12.4", (9, None)),
        ("--grid 1,70000 --gpu t4 --driver 470", (9, None)),
        ("--grid 0 --gpu h100 --driver 13.0", (1, None)),
        ("--dynamic-shared 64k --gpu h100 --driver 12.4", (1, None)),
    ],
)
def test_a_bad_shape_needs_no_figures_and_its_error_goes_by_the_driver(cli, options, codes):
    done = cli("check", *options.split(), "--json")
    assert done.code == 1
    assert (code_of(done.json), code_of(done.json, "error_before_cuda_13")) == codes


def test_both_errors_are_named_where_the_runtime_is_unknown(cli):
    said = " ".join(cli("check", "--block", 2048).out.split())
    assert "cudaErrorInvalidValue (1)" in said
    assert "cudaErrorInvalidConfiguration (9)" in said


def test_a_programs_own_runtime_counts_before_the_driver(cli, tmp_path):
    cubin = bytearray(compiled(WIDE, "sm_90").cubin)
    cubin[20:24] = (124).to_bytes(4, "little")  # where CUDA 12.4 puts its version
    (tmp_path / "old").write_bytes(host_elf(fatbin(entry(bytes(cubin), number=90)), PROGRAM))
    (tmp_path / "old.cubin").write_bytes(cubin)

    def code(path):
        options = "--block", 2048, "--gpu", "h100", "--driver", "13.0", "--json"
        return code_of(cli("check", path, *options).json)

    assert (code(tmp_path / "old"), code(tmp_path / "old.cubin")) == (9, 1)
    assert code(program(tmp_path, "sm_90")) == (1 if Nvrtc().version >= (13, 0) else 9)


@pytest.mark.parametrize(("block", "code"), [(256, 0), (1024, 2)])
def test_without_registers_only_a_block_that_fits_any_count_passes(cli, block, code):
    assert cli("check", "--block", block, "--gpu", "h100").code == code


@pytest.mark.parametrize(
    ("targets", "gpu", "driver", "launchable"),
    [
        ("sm_80", "sm_87", "13.2", True),
        ("sm_86", "sm_87", "13.1", False),
        ("sm_86", "sm_87", None, None),
        ("sm_80 compute_80", "sm_87", None, True),
        ("sm_89", "sm_87", "13.2", False),
        ("sm_87", "sm_89", "13.2", False),
    ],
)
def test_an_orin_runs_its_familys_cubins_from_cuda_13_2(
    cli, tmp_path, targets, gpu, driver, launchable
):
    asking = program(tmp_path, targets), "--gpu", gpu, *["--driver", driver] * bool(driver)
    assert cli("check", *asking, "--json").json["launchable"] is launchable
    said = " ".join(cli("check", *asking).out.split())
    assert ("only with a driver for CUDA 13.2" in said) == (launchable is None)


def test_a_gpu_that_the_compiler_lacks_has_one_verdict_beside_any_other(cli, tmp_path):
    path = tmp_path / "k.cu"
    path.write_text(SOURCE)
    alone = cli("check", path, "--gpu", "v100", "--json").json
    for other in ("t4", "h100"):
        compared = cli("check", path, "--on", "v100", "--on", other, "--json").json
        assert compared["gpus"][0].items() <= alone.items()


def mixed_program(folder):
    """k is built for an A100 and an H100, and wide only for the A100."""
    units = fatbin(image("sm_80", SOURCE), image("sm_90", SOURCE)) + fatbin(image("sm_80", WIDE))
    (folder / "app").write_bytes(host_elf(units, PROGRAM))
    return folder / "app"


def test_a_kernel_built_only_for_another_gpu_is_listed_and_fails_the_gate(cli, tmp_path):
    asking = "report", mixed_program(tmp_path), "--block", 128, "--fail-on", "launch", "--json"
    done = cli(*asking, "--gpu", "h100")
    rows = [(each["arch"], each["launchable"]) for each in done.json["kernels"]]
    assert (done.code, rows) == (1, [("sm_90", True), ("sm_80", False)])
    assert cli(*asking, "--gpu", "a100").code == 0


@pytest.mark.parametrize(
    ("driver", "exit_code"), [("610", 1), ("13.3", 1), ("620", 2), ("14.0", 0)]
)
def test_a_release_newer_than_any_listed_may_read_newer_ptx(cli, tmp_path, driver, exit_code):
    ptx = b".version 9.9\n.target sm_80\n.address_size 64\n.visible .entry wide() { ret; }\n"
    path = tmp_path / "app"
    path.write_bytes(host_elf(fatbin(image("sm_80", WIDE), entry(ptx, PTX, 75, "zstd")), PROGRAM))
    done = cli("check", path, "--gpu", "h100", "--driver", driver)
    assert done.code == exit_code
    assert ("at least CUDA 13.3" in " ".join(done.out.split())) == (driver == "620")


@pytest.mark.parametrize("card", ["RTX 3060", "RTX 3080", "RTX 2060"])
def test_a_name_that_covers_several_cards_has_a_verdict(cli, card):
    asking = "check", "--gpu", card, "--registers", 128, "--shared", 0, "--block"
    assert (cli(*asking, 512).code, cli(*asking, 1024).code) == (0, 1)
    assert "% occupancy" in " ".join(cli(*asking, 512).out.split())
    assert cli(*asking, 256, "--cooperative", "--grid", 20).code == 0
    assert cli(*asking, 256, "--cooperative", "--grid", 900).code == 1
    assert cli(*asking, 256, "--stack", "80k").code == 0
    assert cli(*asking, 256, "--stack", "500k").code == 1


def test_it_is_open_where_those_cards_disagree(cli):
    done = cli("check", "--gpu", "RTX 3060", "--stack", "220k")
    assert done.code == 2
    said = " ".join(done.out.split())
    assert "can't be checked, because the stack may not fit in GPU memory" in said
    assert "may be the RTX 3060 8GB or the RTX 3060 12GB" in said
