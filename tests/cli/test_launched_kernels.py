"""`run --kernels`, on recordings and on records made by hand."""

import pytest
from msgspec.structs import replace

from cudascope.actions.kernel.verdict import report_row
from cudascope.actions.program.kernels import from_older_code, launched_kernels, with_launched
from cudascope.actions.report.once import ReportOptions, TableRequest
from cudascope.model.hardware.catalogue import gpu_of_arch
from cudascope.model.kernels.kernel import Kernel, LaunchBounds
from cudascope.model.kernels.snapshot import Snapshot
from cudascope.model.launches.conditions import Binary, Code
from cudascope.model.launches.run import LaunchedKernel, ProcessRecord, SeenLaunch
from cudascope.model.launches.shape import OpenShape, Shape
from cudascope.render.kernel.detail import render_summary
from cudascope.render.kernel.layout import Layout
from cudascope.render.kernel.verdicts import caveats
from cudascope.render.report.table import table_lines
from tests.cli.test_run_and_tune import in_shell
from tests.replay import recording
from tests.replay.program import command

HEALTHY = "--stack", "16k", "--", *command("sets_own_limit")


def kernel(name="k", registers=32, **figures):
    plain = Kernel(name, "sm_90", registers, 0, None, 0, 0, 0, barriers=0, bounds=LaunchBounds())
    return replace(plain, **figures)


def shape(grid, block, dynamic=0):
    return Shape((grid, 1, 1) if grid else (0, 0, 0), (block, 1, 1), dynamic)


def ran(what, shapes, gpu_ms=1.0, untimed=0):
    launches = sum(shapes.values())
    return LaunchedKernel(what, launches, tuple(shapes.items()), gpu_ms, launches - untimed)


def process(*launched, refusals=()):
    return ProcessRecord(gpu=gpu_of_arch("sm_90"), kernels=list(launched), refusals=list(refusals))


def table(*processes, **options):
    request = TableRequest(ReportOptions(partial=True, **options), has_block=True)
    return request.table(Snapshot(kernels=launched_kernels(processes)))


def lines(report):
    printed = table_lines(report.review, 120, lambda text: text.plain)
    return [" ".join(line.split()) for line in printed][1:]


def test_a_refused_kernel_has_a_row_at_the_refused_block(cli, replayed_hook, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    result = cli("run", "--kernels", "--json", "--", *command("heavy_in_debug"))
    (row,) = result.json["kernels"]
    assert (row["block"], row["launchable"], row["registers"]) == ([1024, 1, 1], False, 108)
    assert (row["launches"], row["refused"], row["gpu_ms"], result.code) == (0, 50, None, 1)
    said = cli("run", "--kernels", "--", *command("heavy_in_debug"))
    assert said.out == "done\n"
    assert "✗ total refused 3 1024 108" in " ".join(said.err.split())


def test_ranks_are_summed(cli, replayed_hook):
    ranks = in_shell("RANK=0 {0}; RANK=1 {0}", "sets_own_limit")
    result = cli("run", "--kernels", "--json", "--stack", "16k", *ranks)
    (row,) = result.json["kernels"]
    assert (result.code, row["name"], row["launches"]) == (0, "descend(int)", 2)
    assert [(each["block"], each["launches"]) for each in row["shapes"]] == [(row["block"], 2)]


def test_a_baseline_keeps_what_was_not_launched_and_gates(cli, replayed_hook, tmp_path):
    saved = tmp_path / "kernels.json"
    cli("run", "--kernels", "--save-baseline", saved, "--", *command("child_per_thread"))
    assert cli("run", "--kernels", "--save-baseline", saved, *HEALTHY).code == 0
    assert "parent" in saved.read_text()
    gated = "run", "--kernels", "--json", "--baseline", saved, "--fail-on", "registers"
    same = cli(*gated, *HEALTHY)
    assert (same.code, same.json["changes"]) == (0, {"changed": [], "new": [], "gone": []})
    saved.write_text(saved.read_text().replace('"registers": ', '"registers": 1, "was": '))
    grown = cli(*gated, *HEALTHY)
    assert (grown.code, grown.json["ok"], grown.json["gate"]["passed"]) == (1, False, False)
    assert cli(*gated, "--stack", "16k", *in_shell("{}; exit 7", "sets_own_limit")).code == 7


@pytest.mark.parametrize(
    "options",
    [["--sort", "time"], ["--kernels", "--fail-on", "registers"], ["--kernels", "--sanitize"]],
)
def test_bad_options_are_refused_before_the_run(cli, replayed_hook, tmp_path, options):
    assert cli("run", *options, "--", "touch", tmp_path / "ran").code == 2
    assert not (tmp_path / "ran").exists()


def test_the_block_is_the_one_that_most_launches_used():
    shapes = {shape(1, 1024): 5, shape(7, 32): 4, shape(0, 32): 3}
    (line,) = lines(table(process(ran(kernel(), shapes))))
    assert line.startswith("✓ k 12 83.3 us 100% ━━━━━━━ 7+ 32+ 32 ")


def test_an_accepted_launch_needs_no_known_grid_or_opt_in():
    (row,) = table(process(ran(kernel(), {shape(0, 128, 100 << 10): 9}))).review.rows
    assert (row.verdict.launchable, row.verdict.occupancy.blocks_per_sm) == (True, 2)


def test_a_refusal_shares_the_row_of_its_kernel_whatever_its_code():
    refused = SeenLaunch(Kernel("k", registers=32, shared=0), shape(1, 64), 2, 400)
    report = table(
        process(ran(kernel(), {shape(1, 32): 9}), refusals=[refused]), fail_on=["launch"]
    )
    (row,) = report.review.rows
    assert (row.kernel.use.launches, row.verdict.code, row.shape.block) == (9, 400, (64, 1, 1))
    assert (report.exit_code, "(400)" in report.review.gate.violations[0].message) == (1, True)


def test_sorting_and_times_that_are_missing():
    seen = process(
        ran(kernel("lost"), {shape(1, 32): 9}, None, untimed=9),
        ran(kernel("quick"), {shape(1, 512): 5}, 0.25),
        ran(kernel("slow"), {shape(1, 32): 2}, 2500, untimed=1),
    )
    by_time = lines(table(seen, sort="time"))
    starts = "✓ slow 2 2.5 s ~100%", "✓ quick 5 50.0 us <1%", "✓ lost 9 ? ?"
    assert list(map(str.startswith, by_time, starts)) == [True] * 3
    for sort, order in (("launches", "lost quick slow"), ("occupancy", "lost slow quick")):
        assert [row.kernel.symbol for row in table(seen, sort=sort).review.rows] == order.split()


def test_a_library_kernels_title_is_whole_in_a_wide_table():
    title = "for_each_n at bad_arguments.cu:42"
    seen = process(replace(ran(kernel(), {shape(1, 32): 1}), title=title))
    assert lines(table(seen))[0].startswith(f"✓ {title} 1 1.0 ms")


def test_json_has_the_share_and_the_fill(cli, replayed_hook):
    (row,) = cli("run", "--kernels", "--json", "--", *command("child_per_thread")).json["kernels"]
    # 20 blocks, on 132 SMs that hold 8 each
    assert (row["share"], row["fill"]) == (1, pytest.approx(20 / (132 * 8)))


def test_of_several_grids_the_one_with_most_of_the_work_is_shown():
    pyramid = {shape(60, 128): 30, shape(9600, 128): 20, shape(2400, 128): 20, shape(99999, 32): 1}
    (row,) = launched_kernels([process(ran(kernel(), pyramid))])
    assert row.use.shape == shape(9600, 128)


def test_a_kernel_that_the_driver_compiled_is_one_row_with_the_drivers_figures():
    code = Code("cubin", "sm_75"), Code("ptx", "sm_75")
    built = kernel(arch="sm_75", registers=24, origin="app", binary=Binary("app", code))
    seen = process(ran(kernel(registers=40), {shape(1, 64): 3}))
    (merged,) = with_launched([built], launched_kernels([seen]))
    assert (merged.origin, merged.registers, merged.use.launches) == ("app", 40, 3)
    row = report_row(merged, None, OpenShape(), None)
    assert Layout(100, show_arch=False, launched=True).line(row).plain.startswith("✓ k from PTX ")
    assert caveats(row)[0].startswith("The driver compiled it from PTX")


def test_a_baseline_is_judged_at_the_launched_block(tmp_path):
    saved = str(tmp_path / "kernels.json")
    table(process(ran(kernel(), {shape(1, 256): 1})), save_baseline=saved)
    for registers, code in ((64, 0), (128, 1)):  # blocks of 32 threads fill only half of an SM
        seen = process(ran(kernel(registers=registers), {shape(1, 32): 1}))
        assert table(seen, baseline=saved, fail_on=["occupancy"]).exit_code == code


def test_only_the_same_code_takes_a_built_row():
    built = [kernel(arch="sm_80", origin="a"), kernel(origin="a"), kernel("idle", origin="a")]
    seen = process(ran(kernel(), {shape(1, 64): 3}), ran(kernel(registers=99), {shape(1, 32): 1}))
    rows = with_launched(built, launched_kernels([seen]))
    assert [row.use and row.use.launches for row in rows] == [None, 3, None, 1]
    assert [row.only_launched for row in rows] == [False, False, False, True]
    assert report_row(rows[1], None, OpenShape(), None).shape.block == (64, 1, 1)


def built_with(cuda):
    return kernel(origin="app", binary=Binary("app", (Code("cubin", "sm_90", cuda=cuda),), cuda))


@pytest.mark.parametrize("cuda", [(13, 0), None])
def test_a_launch_shows_that_the_driver_is_new_enough(cuda):
    built = built_with(cuda)
    assert "driver is new enough" in caveats(report_row(built, None, OpenShape(), None))[0]
    (launched,) = with_launched([built], launched_kernels([process(ran(built, {shape(1, 64): 1}))]))
    row = report_row(launched, None, OpenShape(), None)
    assert (row.verdict.unchecked, caveats(row)) == ((), [])


@pytest.mark.parametrize(("cuda", "launchable"), [((13, 0), True), ((99, 0), False)])
def test_after_a_rebuild_the_local_driver_still_counts(replayed_gpu, cuda, launchable):
    built, local = [built_with(cuda)], recording.load().machine.gpus[0]
    before = launched_kernels([process(ran(kernel(), {shape(1, 64): 1}))])
    (rebuilt,) = with_launched(built, from_older_code(before, built))
    row = report_row(rebuilt, local, OpenShape(), None)
    assert (row.verdict.launchable, caveats(row)) == (launchable, [])


@pytest.mark.parametrize(
    ("figures", "block"),
    [
        ({"bounds": LaunchBounds(130)}, 130),
        ({"bounds": LaunchBounds(1)}, 1),
        ({"registers": 128}, 1024),
    ],
    ids=["bounds between two points", "bounds below the first", "the rules would refuse it"],
)
def test_a_block_that_launched_is_never_shown_as_refused(figures, block):
    (row,) = table(process(ran(kernel(**figures), {shape(1, block): 1}))).review.rows
    summary = render_summary(row).plain
    assert "launched" in summary
    assert "[×]" not in summary
    assert " 0% occupancy" not in summary
    assert (row.verdict.max_threads or block) >= block
