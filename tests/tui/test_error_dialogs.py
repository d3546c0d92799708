import pytest
from textual.events import Paste

from cudascope.actions.error_catalogue import search
from cudascope.tui.dialogs.error_catalogue import ErrorCatalogue
from tests.tui.driving import drives, opened
from tests.tui.tmux import REPLAYED, Tmux, needs_tmux

pytestmark = pytest.mark.usefixtures("replayed_gpu")

PASTED = "ptxas info    : Used 128 registers\r[/b] cudaLaunch returned (0x7)\r"


@pytest.mark.parametrize(
    ("query", "code"),
    [("701", 701), ("0x2bc", 700), ("77", 700), ("pendingcount", 69), ("no binary", 209),
     ("CUDA_ERROR_ASSERT", 710), ("watchdog", 702), ("resources launch", 701)],
)  # fmt: skip
def test_a_search_puts_the_best_match_first(query, code):
    assert search(query)[0] == code


@drives
async def test_an_entry_launches_its_example(bench):
    async with opened(bench, size=(80, 24)) as user:
        await user.press("e")
        await user.enters("too many res")
        await user.sees("Enter launches the example registers")
        await user.press("enter")
        await user.sees("cudaErrorLaunchOutOfResources (701), at launch", "launch")
        assert len(user.app.screen_stack) == 1


@drives
async def test_an_entry_with_several_examples_offers_them(bench):
    async with opened(bench) as user:
        launched = []
        user.app.push_screen(ErrorCatalogue(launched.append, 700))
        await user.sees("sticky: the process must restart")
        await user.press("enter")
        await user.sees("Enter launches an example")
        await user.press("enter")
        await user.enters("stack")
        await user.until(lambda: launched == ["recursion"])
        assert len(user.app.screen_stack) == 1


@drives
async def test_a_misspelling_gets_the_nearest_and_escape_goes_back(bench):
    async with opened(bench) as user:
        await user.press("e")
        await user.enters("ilegaladress")
        await user.sees("the nearest: cudaErrorIllegalAddress")
        await user.press("enter", "y", "escape")
        await user.sees("Nothing matches")


@pytest.mark.parametrize("keys", [(), ("e",)], ids=["anywhere", "search box"])
@drives
async def test_a_paste_of_several_lines_is_explained_once(bench, keys):
    async with opened(bench) as user:
        await user.press(*keys)
        user.app.post_message(Paste(PASTED))
        await user.sees("at most 512 threads; for 1,024, cap at 64 registers")
        await user.sees("Line 2: [/b] cudaLaunch")
        await user.press("y")
        await user.enters("maxrreg")
        await user.until(lambda: user.app.clipboard.endswith("-maxrregcount=64\n"))
        await user.press("escape")

        user.app.post_message(Paste("hello there"))
        await user.sees("none found")
        assert len(user.app.screen_stack) == 2 + len(keys)


@drives
async def test_a_pasted_word_is_searched_for(bench):
    async with opened(bench) as user:
        await user.press("e")
        user.app.post_message(Paste("cudaErrorAssert\n"))
        await user.sees("An assert in a kernel failed.")
        assert len(user.app.screen_stack) == 2


@drives
async def test_a_key_shows_the_rest_of_an_answer(bench):
    async with opened(bench) as user:
        user.app.post_message(Paste("step 1\nCUDA error: misaligned address"))
        await user.sees("For every cause and step, press a.")
        await user.press("a")
        await user.sees("What causes error 716")


@needs_tmux
def test_a_terminals_bracketed_paste(tmp_path):
    with Tmux(tmp_path, REPLAYED, (80, 24)) as tmux:
        tmux.sees("quit")
        tmux.run("set-buffer", "quitting\nCUDA error: misaligned address\n")
        tmux.run("paste-buffer", "-p")
        tmux.sees("Line 2: CUDA error: misaligned address")
