"""`launch --profile`, with a stand-in for ncu that prints columns from a real one's tables."""

import os
from pathlib import Path

import pytest

from cudascope.model.kernels.kernel import Place
from cudascope.model.kernels.sass import Instruction
from cudascope.readers.ncu_report import read_metrics, read_profile

TABLES = Path(__file__).parents[1] / "data/ncu-2025.3"
NCU = f"""#!/bin/sh
echo "$@" >> "$0.arguments"
[ "$1" = --import ] && exec cat '{TABLES}/source.csv'
[ -n "$NCU_SAYS" ] && exec echo "$NCU_SAYS"
while [ "$1" != --export ]; do shift; done
echo report > "$2"
echo '==PROF== Connected to process 1'
cat '{TABLES}/raw.csv'
"""


@pytest.fixture
def ncu(tmp_path, monkeypatch, replayed_gpu):
    (tool := tmp_path / "ncu").write_text(NCU)
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tool


def test_it_sums_up_the_profile_keeps_the_report_and_leaves_the_clocks(cli, ncu):
    profile = cli("launch", "saxpy", "--profile", "--json").json["profile"]
    assert (profile["compute"], profile["memory"], profile["waves"]) == (0.2439, 0.2563, 3.88)
    assert profile["stall"] == {"reason": "long_scoreboard", "share": pytest.approx(0.70, 0.01)}
    assert Path(profile["report"]).read_text() == "report\n"
    assert "--clock-control none" in ncu.with_suffix(".arguments").read_text()
    said = " ".join(cli("launch", "saxpy", "--profile").out.split())
    assert "limited by latency" in said and "waiting for global or local memory" in said


def test_samples_are_summed_by_source_line():
    code = [Instruction(at, "", Place("k.cu", 1 if at < 0x80 else 2)) for at in range(0, 512, 16)]
    metrics = read_metrics((TABLES / "raw.csv").read_text())
    profile = read_profile(metrics, (TABLES / "source.csv").read_text(), code)
    assert [each.source.line for each in profile.hottest] == [2, 1]
    assert (sum(each.share for each in profile.hottest), profile.samples) == (1, 448)


@pytest.mark.parametrize(
    ("says", "remedy"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - no permission", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("==ERROR== The driver is too old.", "profiled nothing. The driver is too old."),
    ],
)
def test_a_profiler_that_fails_gives_its_reason(cli, ncu, monkeypatch, says, remedy):
    monkeypatch.setenv("NCU_SAYS", says)
    done = cli("launch", "saxpy", "--profile")
    assert done.code == 3 and remedy in " ".join(done.err.split())


def test_a_missing_profiler_or_a_failing_launch_is_named(cli, ncu):
    assert "so there is nothing to profile" in " ".join(
        cli("launch", "assert", "--profile").err.split()
    )
    ncu.unlink()
    done = cli("launch", "saxpy", "--profile")
    assert done.code == 3 and "(ncu) is not installed" in done.err
