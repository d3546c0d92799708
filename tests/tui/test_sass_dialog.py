"""The SASS dialog, through edits and builds."""

from cudascope.actions.kernel import kept_builds
from cudascope.actions.kernel.code import machine_code
from cudascope.model.kernels.sass import Mix
from cudascope.model.launches.launch import Source
from cudascope.readers.binaries import read_binary
from cudascope.tui.dialogs import sass as dialog
from tests.cli.test_sass import ADD, SCALE
from tests.tui.driving import drives, opened


def show_sass(user):
    user.app.panes["kernels"].action_tool("show_sass")


@drives
async def test_a_save_before_the_dialog_opens_is_compared(bench, tmp_path, monkeypatch):
    source, edited = tmp_path / "k.cu", []
    source.write_text(SCALE)
    monkeypatch.setattr(dialog, "open_editor", lambda _, place: edited.append(place))
    async with opened(bench, source, size=(80, 24)) as user:
        await user.built()
        source.write_text(ADD)
        await user.until(lambda: user.app.state.built_version == 2)
        show_sass(user)
        await user.sees("Since the last build: +1 FADD, -1 FMUL")
        await user.sees("2 x[0] = x[1] + x[2]; // [bold]")
        await user.press("n")
        await user.sees("No instruction is a spill")
        await user.press("end", "up", "E")
        assert [(place.file, place.line) for place in edited] == [(str(source), 3)]

        source.write_text(ADD.replace("x[1]", "nothing"))
        await user.sees("undefined")
        assert not user.reads("FADD")
        await user.press("E")
        assert edited[-1].line == 2


@drives
async def test_it_follows_a_binary_whose_figures_stay_the_same(bench, tmp_path):
    cubins = []
    for name, text in (("scale.cu", SCALE), ("add.cu", ADD)):
        (tmp_path / name).write_text(text)
        cubins.append(bench.build(Source(str(tmp_path / name)), "sm_90").cubin)
    binary = tmp_path / "k.cubin"
    binary.write_bytes(cubins[0])
    async with opened(bench, binary) as user:
        await user.built()
        show_sass(user)
        await user.sees("Nothing to compare with: this is the first build")
        binary.write_bytes(cubins[1])
        await user.sees("Since the last build: +1 FADD, -1 FMUL")


def test_an_overwritten_binary_is_compared_only_if_its_code_fitted(bench, tmp_path, monkeypatch):
    (tmp_path / "k.cu").write_text(SCALE)
    cubin, binary = bench.build(Source(str(tmp_path / "k.cu")), "sm_90").cubin, tmp_path / "k.cubin"

    def earlier():
        kept = kept_builds.KeptBuilds(bench)
        for padding in (b"", b"\0"):
            binary.write_bytes(cubin + padding)
            kernels = read_binary(binary).kernels
            for _ in range(2):  # a build that writes nothing doesn't count
                kept.note(kernels)
                kept.copy_binaries()
        return kept.before(machine_code(bench, kernels[0], []), Mix({}, ""))

    assert earlier().mix.counts["FMUL"] == 1
    monkeypatch.setattr(kept_builds, "MOST_BYTES", 10)
    assert "was not kept" in earlier().about
