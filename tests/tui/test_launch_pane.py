import pytest

from tests.tui.driving import drives, opened

pytestmark = pytest.mark.usefixtures("any_gpu")


@drives
async def test_recursion_fails_and_f_fixes_it(bench):
    async with opened(bench) as user:
        await user.press("x")
        await user.enters("recursion")
        await user.sees("Predicted, not launched: would launch", "launch")
        await user.press("enter")
        await user.sees("cudaErrorIllegalAddress (700), at synchronize", "launch")
        await user.sees("f Set the stack to 14 KiB", "launch")
        await user.sees("stack 1 KiB ━━━━━━━━━━ needs 11 KiB", "limits")
        assert not user.reads("walk is recursive")
        await user.press("i")
        await user.sees("walk is recursive")
        await user.sees("an illegal memory access was encountered")
        await user.press("escape", "f")
        await user.sees("Passed, results checked", "launch")
        await user.sees("stack 14 KiB ━━━━━━━━·· 11 KiB", "limits")

        await user.press("y")
        await user.sees("cudaDeviceSetLimit(cudaLimitStackSize, 14336);")
        assert "cudaLimitStackSize, 14336" in user.app.clipboard
        await user.press("escape", "r")
        await user.sees("recursion ✓ passed")
        await user.sees("ms stack 14 KiB", "launch")
        await user.sees("recursion ✗ 700 stack-overflow")
        await user.press("down", "enter")
        await user.sees("Stack overflow", "launch")
        assert user.app.state.limits == {}


@drives
async def test_another_fix_can_be_chosen(bench):
    async with opened(bench, "registers", size=(80, 24)) as user:
        await user.sees("would fail with cudaErrorLaunchOutOfResources (701)", "launch")
        await user.press("enter")
        await user.sees("cudaErrorLaunchOutOfResources (701), at launch", "launch")
        await user.press("F", "down", "down", "enter")
        await user.sees("Passed", "launch")
        await user.sees("block 512", "launch")


@drives
async def test_the_first_fix_for_too_many_registers_keeps_the_block(bench):
    async with opened(bench, "registers", size=(80, 24)) as user:
        await user.sees("would fail with cudaErrorLaunchOutOfResources (701)", "launch")
        await user.press("f")
        await user.sees("Passed", "launch")
        await user.sees("block 1024", "launch")
        await user.sees("bounds 1024", "launch")


@drives
async def test_arguments_are_edited_and_bad_ones_refused(bench):
    async with opened(bench, "bad-address") as user:
        await user.press("enter")
        await user.sees("No limit is to blame", "launch")
        await user.press("right", "right", "space")
        await user.enters("1.5")
        await user.sees("1.5 does not fit i64")
        await user.press("backspace", "backspace", "enter")
        await user.sees("stride i64:1 ", "launch")
        await user.press("enter")
        await user.sees("Passed", "launch")


@drives
async def test_escape_stops_a_kernel_that_hangs(bench):
    async with opened(bench, "hang") as user:
        await user.press("enter")
        await user.sees("running; Esc stops it", "launch")
        await user.pilot.pause(1.5)
        await user.press("escape")
        await user.sees("Stopped.", "launch")
        await user.press("x")
        await user.enters("saxpy")
        await user.press("enter")
        await user.sees("Passed", "launch")


@drives
async def test_a_limit_changed_by_keys_cures_dropped_children(bench):
    async with opened(bench, "pending") as user:
        await user.press("enter")
        await user.sees("of 2,100 child launches were dropped", "launch")
        await user.sees("on the device side", "launch")
        await user.sees("grids dropped", "limits")
        await user.press("3", "down", "right")
        await user.sees("The limits have changed since this run", "launch")
        await user.sees("pending ◂ 2,304▸ old", "limits")
        await user.press("enter")
        await user.sees("pending ◂ 2,304▸ ━━━━━━━━━· at most 2,100 grids", "limits")
        await user.sees("Passed", "launch")


@drives
async def test_the_driver_has_the_last_word_on_a_limit(bench):
    async with opened(bench) as user:
        await user.press("3", "space")
        await user.enters("1500")
        assert not user.reads("the driver granted")
        await user.press("a")
        await user.sees("Asked for 1,500 B; the driver granted 1,504 B.", "limits")
        await user.press("space")
        await user.enters("1m")
        await user.press("a", "y")
        await user.sees("Refused: cudaErrorInvalidValue (1).", "limits")
        await user.press("r", "a")
        await user.sees("The driver granted 1 KiB.", "limits")
