from cudascope.actions.program.run import examine
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.origin import Origin, SourceLine
from cudascope.model.launches.program import Program
from cudascope.model.launches.run import FailedCall, ProcessRecord, SeenLaunch
from cudascope.model.launches.shape import Shape
from cudascope.render.program.run import render_progress, render_run, render_running
from tests.diagnosis.runs.records import run_of
from tests.render.drawing import lines_of


def process(*suspects, launches=1):
    return ProcessRecord(gpu=find_gpu("h100"), launches=launches, suspects=suspects)


def seen(name, **facts):
    return SeenLaunch(Kernel(name), Shape(), **facts)


def test_progress_gives_a_kernels_time_only_from_one_second():
    (quick,) = render_progress([process(seen("a", seconds=0.2))])
    (slow,) = render_progress([process(seen("a", seconds=3), seen("b"), launches=1200)])
    assert quick.plain.strip() == "1 launch; in a"
    assert slow.plain.strip() == "1,200 launches; in a for 3 s, and 1 more"


def test_a_call_site_is_named_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = SourceLine(str(tmp_path / "src/main.cu"), 48, "a<<<1, 256>>>();")
    lines = lines_of(render_running(process(seen("a", origin=Origin(users_lines=(site,))))))
    assert lines[1] == "launched at src/main.cu:48 a<<<1, 256>>>();"


def test_a_fault_after_a_refused_launch_gives_both_errors():
    fault, refused = FailedCall(700, "cuCtxSynchronize"), seen("fill", code=701)
    run = run_of(exit_code=1, refusals=(refused,), fault=fault, suspects=(seen("use"),))
    result = examine(Program(("./app",)), run)
    assert (result.error.error.code, result.culprit.kernel.symbol) == (701, "use")
    said = " ".join(" ".join(lines_of(render_run(result))).split())
    assert "cudaErrorLaunchOutOfResources (701), then cudaErrorIllegalAddress (700)." in said
    assert "A launch of fill was refused, so its output is missing." in said
