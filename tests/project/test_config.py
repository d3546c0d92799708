from pathlib import Path

import pytest
from msgspec.structs import asdict

from cudascope.actions.launch.lookup import find_launch
from cudascope.actions.settings import load_settings, may_run_programs, save
from cudascope.model.launches.launch import Launch, Source
from cudascope.model.launches.program import Program
from cudascope.model.launches.shape import Shape
from cudascope.model.problems import BadInputError
from cudascope.model.settings import Settings
from tests.replay.program import command

FORMAT_1 = (Path(__file__).parents[1] / "data/settings-format-1.toml").read_text()
WHOLE = Settings(
    ("blur.cu",),
    "-Iinclude -DRADIUS=5",
    ("make", "-j8", "NAME=a b"),
    Program(("./app", "input.dat")),
    {"stack": 16384, "pending": 4096},
    {
        "wide": Launch(
            name="wide",
            source=Source("blur.cu", "-G"),
            kernel="blur<float, 5>",
            about="The widest tile.",
            shape=Shape((4, 2, 1), (128, 1, 1), 65536, True, True, (2, 1, 1)),
            arguments={"out": "f32[1024]:zeros", "n": "i32:1024"},
            expect={"out": "0"},
            limits={"heap": 64 << 20},
            launch_bounds=128,
            timeout=5.0,
        )
    },
)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cudascope.toml"


@pytest.mark.parametrize("start, ending", [("", "\n"), ("\ufeff", "\r\n")])
def test_format_1_opens_whole(file, start, ending):
    file.write_bytes((start + FORMAT_1.replace("\n", ending)).encode())
    assert load_settings() == WHOLE


def test_what_is_saved_reads_back(file):
    save(**asdict(WHOLE))
    assert file.read_text().startswith("format = 1\n")
    assert load_settings() == WHOLE


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_saving_keeps_comments_spelling_and_line_endings(file, ending):
    mine = (
        '# ours\nformat = 1\n\n[limits]\n# deep trees\nstack = "8k"  # measured\nheap = 0x4000000\n'
    )
    file.write_bytes(mine.replace("\n", ending).encode())
    save(limits={"stack": 16384, "heap": 64 << 20})
    assert file.read_bytes().decode() == mine.replace("8k", "16 KiB").replace("\n", ending)
    save(build=("make",), launches=WHOLE.launches)
    assert "# measured" in file.read_text()
    assert load_settings().build == ("make",)


def test_comments_inside_a_list_and_among_arguments_stay(file):
    mine = (
        'targets = [\n  "a.cu",  # the main one\n  # "b.cu",\n  "old.cu",\n]\n'
        '[launches.k]\nfile = "k.cu"\n[launches.k.arguments]\nn = 1024  # one tile\n'
    )
    file.write_text(mine)
    launch = load_settings().launches["k"].with_argument("x", "random")
    save(targets=("a.cu", "new.cu"), launches={"k": launch})
    assert all(line in file.read_text() for line in mine.splitlines() if "old.cu" not in line)
    assert load_settings().targets == ("a.cu", "new.cu")
    assert load_settings().launches["k"].arguments == {"n": "1024", "x": "random"}


@pytest.mark.parametrize("targets", ["ba", "cab", "acb", "b", "aab"])
def test_a_list_is_saved_in_its_new_order(file, targets):
    file.write_text('targets = [\n  "a",  # the main one\n  "b",\n]\n')
    save(targets=tuple(targets))
    assert load_settings().targets == tuple(targets)


def test_a_launch_with_no_flags_follows_the_projects(file):
    file.write_text('flags = "-DR=1"\n[launches.k]\nfile = "k.cu"\n[launches.b]\nfile = "k.cubin"')
    assert [each.source.flags for each in load_settings().launches.values()] == ["-DR=1", ""]
    save(flags="-DR=2", launches=load_settings().launches)
    assert load_settings().launches["k"].source.flags == "-DR=2"


@pytest.mark.parametrize(
    "text, said",
    [
        (b"format = 2\nnew = 1", "upgrade"),
        (b"format = '1'", "write format = 1"),
        (b"[limits", "cudascope.toml: "),
        (b"flag = '-G'", "unknown field `flag`"),
        (b"build = 3", "$.build"),
        (b"build = 'make \"'", "can't read the command"),
        (b"[limits]\nstack = 'lots'", "not a size"),
        (b"[limits]\nstack = -1", "not a size"),
        (b"[limits]\nstak = 1", "not a limit"),
        (b"[launches.a]\nfile = 'a.cu'\ntimeout = -1.0", "timeout"),
        (b'targets = ["a\\u0000"]', "NUL"),
        (b"# \xff", "UTF-8"),
    ],
)
def test_an_unreadable_file_is_explained_and_never_overwritten(file, text, said):
    file.write_bytes(text)
    for action in (load_settings, lambda: save(limits={"stack": 1})):
        with pytest.raises(BadInputError) as problem:
            action()
        assert said in str(problem.value)
    assert file.read_bytes() == text


@pytest.mark.parametrize(
    "flags",
    ["-ccbin ./cc", "-Xcompiler -wrapper,x", "-DX=$(id)", "-I'a\";id;\"'", "--run", "-optf f"],
)
def test_flags_that_may_run_a_program(flags):
    assert may_run_programs(f"-G {flags}")


def test_everyday_flags_need_no_trust():
    assert not may_run_programs("-I 'my include' -DN=4 -std=c++17 -O3 -G -rdc=true -arch sm_80")


def test_a_saved_build_runs_only_when_trusted(file, cli):
    file.write_text('build = "touch ran"')
    for arguments in (["report"], []):
        refused = cli(*arguments)
        assert (refused.code, "touch ran" in refused.err) == (2, True)
    assert not Path("ran").exists()
    cli("report", "--trust")
    assert Path("ran").exists()


def test_saved_flags_reach_the_compiler_unless_they_need_trust(file, cli):
    Path("k.cu").write_text("__global__ void NAME() {}")
    assert cli("report", "k.cu", "--nvcc-flags=-DNAME=mine", "--save").code == 0
    assert cli("report", "--json").json["kernels"][0]["name"] == "mine()"
    save(flags="-ccbin=./cc")
    assert "--trust" in cli("report", "k.cu").err


def test_tuned_limits_are_kept_for_later_runs(file, cli, replayed_hook):
    program = command("virtual_recursion")
    assert cli("run", "--save", "--", *program).code == 1
    assert cli("run").code == 2
    assert cli("tune", "--trust", "--save").code == 0
    again = cli("run", "--", *program)
    assert (again.code, "From cudascope.toml: stack 13 KiB" in again.err) == (0, True)
    assert cli("run", "--stack", "1k", "--trust").code == 1


def test_a_launch_is_saved_and_launched_by_name(file, cli, replayed_gpu):
    example = Path(find_launch("recursion").source.path)
    Path("tree.cu").write_text(example.read_text())
    flags = ("--block", 32, "--arg", "depth=100", "--arg", "levels=i32[32]", "--stack", "14k")
    assert cli("launch", "tree.cu", *flags, "--save", "deep").code == 0
    again = cli("launch", "deep", "--json")
    assert (again.code, again.json["limits"]["stack"]) == (0, 14336)


def test_a_saved_launch_gets_only_the_limits_that_were_typed(file, cli, replayed_gpu, monkeypatch):
    def stop(*_):
        raise BadInputError("not launched")

    monkeypatch.setattr("cudascope.actions.launch.diagnose.launch", stop)
    file.write_text('[limits]\nstack = "4 KiB"\n')
    Path("k.cu").write_text("__global__ void k() {}")
    cli("launch", "k.cu", "--heap", "16m", "--save", "mine")
    assert load_settings().launches["mine"].limits == {"heap": 16 << 20}


@pytest.mark.parametrize("words", ["wide", "report wide", "check wide", "launch wide", "tune wide"])
def test_a_saved_launch_with_untrusted_flags_names_them_and_the_cure(file, cli, words):
    Path("k.cu").write_text("__global__ void k() {}")
    save(launches={"wide": Launch("wide", Source("k.cu", "-ccbin=./cc"))})
    done = cli(*words.split())
    assert (done.code, "-ccbin=./cc" in done.err, "--trust" in done.err) == (2, True, True)


def test_with_no_terminal_a_saved_launch_reports_its_own_file(file, cli):
    Path("k.cu").write_text("__global__ void NAME() {}")
    save(launches={"wide": Launch("wide", Source("k.cu", "-DNAME=mine"))})
    assert "mine" in cli("wide").out
