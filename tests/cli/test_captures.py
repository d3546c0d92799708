"""A stored capture, without a GPU: what it shows, how it binds, and how damage is refused."""

import shutil
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from cudascope.actions.launch.captured import launch_of_capture
from cudascope.actions.launch.execute import Launcher
from cudascope.actions.launch.predict import predict
from cudascope.actions.launch.replay import require_runnable
from cudascope.actions.launch.subject import _sanitizer_step
from cudascope.actions.settings import load_settings, save
from cudascope.diagnosis.runs.accesses import describe_access, placed_in
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.launches.agreement import is_within_variation, worst_of
from cudascope.model.launches.job import Difference
from cudascope.model.launches.origin import Access, PassedArgument, Pointee, SourceLine
from cudascope.model.problems import BadInputError
from cudascope.readers.binaries.captures import HEADER, MAGIC, read_capture

STORED = Path(__file__).parents[1] / "data/capture-format-1.capture"


@pytest.fixture(autouse=True)
def _with_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED, "c")


def test_format_1_opens_whole(cli):
    document = cli("report", "--json", "c").json
    assert [each["symbol"] for each in document["kernels"]] == ["_Z5scale5Imagef"]
    (capture,) = document["captures"]
    assert capture["numbers"] == {"image.width": "48", "by": "0.5"}
    assert (capture["block"], capture["call_site"]["line"], capture["code"]) == ([64, 1, 1], 19, 0)
    rows = [(b["name"], b["low"], b["high"], b["nans"], b["changed"]) for b in capture["buffers"]]
    assert rows == [("image.in", 0, 63, 1, 0), ("image.out", 0, 24.5, 1, 48)]
    variable = read_capture(Path("c")).blocks[-1]
    assert (variable.kind, variable.name, variable.is_as_compiled) == ("variable", "offset", False)


def test_a_folders_report_leaves_captures_out(cli):
    assert cli("report", "--json", ".").json["kernels"] == []


@pytest.mark.parametrize("at", [300, 4400, 5200, -20], ids=["code", "before", "after", "index"])
def test_one_changed_byte_is_reported_as_damage(cli, at):
    data = bytearray(STORED.read_bytes())
    data[at] ^= 1
    Path("c").write_bytes(data)
    done = cli("report", "c")
    assert done.code == 2 and "can't read c: the capture is damaged" in done.err


@pytest.mark.parametrize("size", [25, 200, 5000])
def test_a_cut_capture_says_so(cli, size):
    Path("c").write_bytes(STORED.read_bytes()[:size])
    for command in ("report", "launch"):
        done = cli(command, "c")
        assert done.code == 2 and "cut short" in done.err


def test_a_later_format_asks_for_a_newer_release(cli):
    data = bytearray(STORED.read_bytes())
    data[len(MAGIC) + 1] = 2
    Path("c").write_bytes(data)
    assert "format 2, which needs a newer cudascope" in " ".join(cli("launch", "c").err.split())


def test_another_architecture_is_named():
    with pytest.raises(BadInputError, match=r"its sm_90 code can't run on .*\(sm_86\)"):
        require_runnable("c", read_capture(Path("c")), find_gpu("RTX 3090"))


def memory_with(bench, **arguments):
    launch = replace(launch_of_capture("c"), arguments=arguments)
    return Launcher(bench, predict(bench, launch, find_gpu("h100"))).call(False).captured


def test_only_an_edited_number_changes_the_arguments(bench):
    same, edited = memory_with(bench, by="0.5"), memory_with(bench, **{"image.width": "4*4"})
    assert same.is_comparable and not edited.is_comparable
    assert edited.arguments == same.arguments[:16] + bytes([16]) + same.arguments[17:]
    assert memory_with(bench, **{"image.in": "u32[]"}).parts[0].type == "u32"


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["c", "--arg", "image.in=zeros"], "a capture's memory can't be changed"),
        (["c", "--arg", "image.in=f32[3]"], "a captured buffer keeps its length"),
        (["c", "--arg", "by=f32[4]:zeros"], "a capture's memory can't be changed"),
        (["c", "--arg", "height=1"], "it takes image.in, image.out, image.width, by"),
        (["c", "--nvcc-flags=-G"], "give its source with --code"),
        (["c", "--code", "missing.cu"], "missing.cu: no such file"),
        (["saxpy", "--code", "c"], "--code is for a capture"),
        (["saxpy", "--arg", "x=captured"], "this launch has no capture"),
        (["c", "--tool", "racecheck"], "--tool is for --sanitize"),
    ],
)
def test_bad_input_is_refused(cli, words, why):
    done = cli("launch", *words)
    assert done.code == 2 and why in " ".join(done.err.split())


def test_a_saved_launch_keeps_its_capture():
    save(launches={"mine": launch_of_capture("c")})
    assert load_settings().launches["mine"].capture == "c"


@pytest.mark.parametrize(
    ("past", "where"),
    [
        (256, "just past the end of image.out (256 B)"),
        (256 + (498 << 10), "498 KiB past the end of image.out (256 B)"),
        (-600, "88 B before the start of image.in (256 B)"),
        (1 << 40, "far from all of its buffers"),
    ],
)
def test_an_access_is_placed_among_the_buffers(past, where):
    capture = read_capture(Path("c"))
    addresses = {0: capture.blocks[0].address, 1: capture.blocks[1].address}
    access = Access("read", "global", 4, hex(addresses[1] + past), (0, 0, 0), (4594, 0, 0))
    said = describe_access(placed_in(access, capture, addresses, ()), SourceLine("main.cu", 10))
    assert said.startswith("thread 0 of block 4,594 read 4 bytes at main.cu:10, ")
    assert said.endswith(where)


def test_an_access_through_a_null_pointer_names_it():
    stored = read_capture(Path("c"))
    capture = replace(stored, arguments=bytes(8) + stored.arguments[8:])
    passed = [PassedArgument("image.in", "float*", "0x0", Pointee("null"))]
    access = Access("read", "global", 4, "0x40", (16, 0, 0), (0, 0, 0))
    placed = placed_in(access, capture, {1: capture.blocks[1].address}, passed)
    assert (placed.where, placed.pointer) == ("through image.in, which is NULL", "image.in")


def test_a_replay_may_differ_only_about_as_much_as_the_kernel_varies():
    def in_integers(count):
        return Difference("out", count, "", None, 0)

    assert not is_within_variation(in_integers(1), [])
    assert is_within_variation(in_integers(30), [in_integers(10)])
    assert not is_within_variation(in_integers(5000), [in_integers(10)])
    assert worst_of([], [], has_output=False) == ("unknown", None)


def test_buffers_are_not_moved_apart_under_a_pointer_to_their_end():
    capture = read_capture(Path("c"))
    end = (capture.blocks[0].address + capture.blocks[0].size).to_bytes(8, "little")
    assert capture.can_move
    assert not replace(capture, arguments=capture.arguments[:8] + end).can_move


def rewrite(**changes):
    """Gives the capture another index, with a valid checksum."""
    index = msgspec.json.encode(replace(read_capture(STORED), **changes))
    data = STORED.read_bytes()
    header = HEADER.pack(MAGIC, 1, len(data), len(index), xxh3_64_intdigest(index))
    Path("c").write_bytes(header + data[HEADER.size :] + index)


@pytest.mark.parametrize(
    ("changes", "why"),
    [({"limits": {"later": 5}}, "needs a newer cudascope"), ({"arguments": b""}, "cut short")],
)
def test_an_index_that_makes_no_sense_is_refused(cli, changes, why):
    rewrite(**changes)
    done = cli("report", "c")
    assert done.code == 2 and why in " ".join(done.err.split())


def test_code_without_a_variable_that_the_launch_wrote_is_refused(bench):
    *buffers, variable = read_capture(STORED).blocks
    rewrite(blocks=(*buffers, replace(variable, name="total", after=variable.before)))
    with pytest.raises(BadInputError, match="output variable total is gone"):
        memory_with(bench)


def test_the_sanitizers_command_keeps_the_users_edits():
    launch = launch_of_capture("c")
    shape = replace(launch.shape, block=(32, 2, 1))
    edited = replace(launch, shape=shape, arguments={"by": "2"}, limits={"stack": 4096})
    assert _sanitizer_step(launch).code == "cudascope launch c --sanitize"
    assert "c --block=32,2 --stack=4096 --arg=by=2 --sanitize" in _sanitizer_step(edited).code
    shape = replace(launch.shape, cluster=(2, 1, 1), opt_in=True, cooperative=True)
    command = _sanitizer_step(replace(launch, shape=shape)).code
    assert command.endswith("c --cluster=2 --opt-in --cooperative --sanitize")
