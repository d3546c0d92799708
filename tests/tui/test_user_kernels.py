import pytest

from tests.actions.launch.user_kernels import COUNT_UP, MANY, RECURSIVE, SAXPY, written
from tests.tui.driving import drives, opened


async def edits(user, steps, text):
    await user.press("4", *["right"] * steps, "space")
    await user.enters(text)


@drives
async def test_the_form_comes_from_the_parameters_and_follows_edits(bench, tmp_path):
    path = written(tmp_path, SAXPY)
    async with opened(bench, path, gpu="h100") as user:
        await user.sees("n i32:threads a f32:1 x f32[n]:range", "launch")
        await user.sees("Assumed: n, a, x, y", "launch")
        await edits(user, 2, "1000")
        await edits(user, 1, "2.5")
        await user.sees("n i32:1000 a f32:2.5", "launch")
        await user.sees("Assumed: x, y", "launch")

        path.write_text("__global__ void saxpy(double* out, long n, int a) { *out = n + a; }")
        await user.sees("out f64[n]:zeros n i64:1000 a i32:1", "launch")
        await user.sees("dropped: a")


@drives
async def test_the_selected_row_is_the_one_predicted(bench, tmp_path):
    code = SAXPY + "__global__ void __launch_bounds__(64) narrow(int width) {}"
    async with opened(bench, written(tmp_path, code), gpu="h100") as user:
        await user.built()
        await user.press("slash", *"saxpy", "enter")
        await user.sees("would launch", "launch")
        await edits(user, 2, "77")
        await user.press("2", "escape", "slash", *"narrow", "enter")
        await user.sees("block 64 · width i32:1", "launch")
        await user.sees("would launch", "launch")
        await user.press("escape")
        await user.press("up" if user.app.panes["kernels"].table.rows.cursor else "down")
        await user.sees("n i32:77", "launch")
        assert [name for name in user.app.state.launches if "narrow" in name] == []


@drives
async def test_an_unknown_type_is_an_empty_field(bench, tmp_path):
    async with opened(bench, written(tmp_path, COUNT_UP, ".cubin"), gpu="h100") as user:
        await user.sees("arg0 ___ arg1 ___", "launch")
        await user.sees("The type of arg0, arg1 can't be read", "launch")
        await edits(user, 2, "5")
        await user.sees("it needs a type, as in i32:1 or f32:1")
        await user.press("home")
        await user.enters("i32:")
        await edits(user, 1, "i32[threads]")
        await user.sees("arg0 i32:5 arg1 i32[threads]:zeros", "launch")
        await user.sees("would launch", "launch")


@drives
async def test_a_template_is_instantiated_by_typing_it(bench, tmp_path):
    async with opened(bench, written(tmp_path, MANY), gpu="h100", size=(80, 24)) as user:
        await user.built()
        await user.press("n")
        await user.enters("shift<double,5>;")
        await user.sees("is not a template with its arguments")
        await user.press("backspace", "enter")
        await user.sees("in f64[threads]:range", "launch")
        await user.press("left", "space", "left", "space")
        await user.enters("shift<short,1>")
        await user.sees("in i16[threads]:range", "launch")


@drives
async def test_a_row_from_a_log_says_what_is_needed(bench, tmp_path):
    (log := tmp_path / "build.log").write_text(
        "ptxas info    : Compiling entry function '_Z4blurPf' for 'sm_90'\n"
        "ptxas info    : Used 8 registers\n"
    )
    async with opened(bench, log) as user:
        await user.sees("only figures for blur, and no code. Give its .cu", "launch")


@pytest.mark.usefixtures("replayed_gpu")
@drives
async def test_enter_on_a_row_takes_over_from_an_example(bench, tmp_path):
    code = "__global__ void k(float** rows) {}"
    async with opened(bench, written(tmp_path, code)) as user:
        await user.built()
        await user.press("x")
        await user.enters("saxpy")
        await user.sees("A launch that passes", "launch")
        await user.press("2", "enter")
        await user.sees("cudascope run", "launch")


@pytest.mark.gpu
@drives
async def test_enter_launches_the_row_and_f_fixes_it(bench, tmp_path):
    path = written(tmp_path, RECURSIVE)
    async with opened(bench, path) as user:
        await user.sees("depth i32:1 ", "launch")
        await user.press("2", "enter")
        await user.sees("levels[256] 1 1 1", "launch")
        await edits(user, 2, "100")
        await user.press("2", "enter")
        await user.sees("Stack overflow", "launch")
        await user.sees("f Set the stack to", "launch")
        await user.press("f")
        await user.sees("levels[256] 100 100", "launch")
        path.write_text(RECURSIVE.replace("= down(depth);", "= -down(depth);"))
        await user.sees("The code has changed since this run", "launch")
        await user.press("enter")
        await user.sees("levels[256] -100 -100", "launch")
