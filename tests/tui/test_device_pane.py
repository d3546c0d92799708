import pytest
from msgspec.structs import replace

from cudascope.gpu import devices, usage
from cudascope.model.hardware.gpu import GpuProcess, Sensors, Usage
from cudascope.model.sizes import GIB
from tests.replay import recording
from tests.tui.driving import drives, opened


@drives
async def test_with_no_gpu_it_says_why_and_opens_on_the_catalogue(bench):
    async with opened(bench, "registers") as user:
        await user.sees("Tests hide the GPU.", "device")
        await user.sees("Pick a GPU", "device")
        await user.press("slash")
        await user.enters("4090")
        await user.sees("RTX 4090 from the catalogue sm_89 · Ada", "device")
        await user.sees("99 KiB", "device")
        await user.sees("would fail with cudaErrorLaunchOutOfResources (701)", "launch")
        await user.sees("✗ window_sums", "kernels")
        await user.press("enter")
        await user.sees("Launching needs a GPU")
        assert not user.reads("at launch")


@drives
async def test_an_architecture_too_old_to_compile_for_is_flagged(bench):
    async with opened(bench, gpu="sm_53") as user:
        await user.sees("block 1,024 threads, 32K registers", "device")
        await user.built()
        await user.press("2", "m")
        await user.sees("compiled for sm_75, not sm_53")


@pytest.mark.usefixtures("replayed_gpu")
@drives
async def test_limits_come_first_and_attributes_are_searchable(bench):
    async with opened(bench) as user:
        await user.sees("GiB busy", "device")
        await user.press("1")
        await user.sees("threads per block 1,024", "device")
        await user.press("slash", *"l2 cache")
        await user.sees("l2 cache size", "device")
        assert not user.reads("threads per block", "device")
        await user.press("escape")
        await user.sees("threads per block 1,024", "device")


@pytest.mark.usefixtures("replayed_gpu")
@drives
async def test_d_switches_between_gpus_and_comes_back_from_the_catalogue(bench, monkeypatch):
    machine = recording.load().machine
    second = replace(machine.gpus[0], name="Second card", ordinal=1)
    monkeypatch.setattr(devices, "survey", lambda: replace(machine, gpus=(*machine.gpus, second)))
    async with opened(bench) as user:
        await user.press("d")
        await user.sees("Second card", "device")
        await user.press("g", "slash")
        await user.enters("sm_89")
        await user.sees("from the catalogue", "device")
        await user.press("enter")
        await user.sees("That GPU is not in this machine")
        await user.press("d")
        assert user.app.state.gpu.ordinal == 0


@pytest.mark.usefixtures("replayed_gpu")
@drives
async def test_a_search_box_names_the_keys_that_leave_it(bench):
    async with opened(bench) as user:
        await user.sees("GiB busy", "device")
        await user.press("g")
        await user.sees("Enter pick Esc back")
        await user.press("escape", "2", "slash")
        await user.sees("Enter keep the filter Esc clear it")
        await user.press("escape")
        await user.sees("? help q quit")


@pytest.fixture
def busy_node(replayed_gpu, monkeypatch):
    machine = recording.load().machine
    gpus = tuple(replace(machine.gpus[0], ordinal=n) for n in range(8))
    others = [GpuProcess(100 + n, 9 * GIB, "[red]train", "alice", False) for n in range(9)]
    processes = {0: (*others, GpuProcess(7, GIB, "app", "bob", True)), 1: (GpuProcess(55),)}
    hot = Sensors(1980, 3201, 412, 700, 88, ("heat",))
    monkeypatch.setattr(devices, "survey", lambda: replace(machine, gpus=gpus))
    monkeypatch.setattr(usage, "read_usage", lambda gpu: Usage(gpu.ordinal * GIB, 1, gpu.ordinal))
    monkeypatch.setattr(usage, "read_sensors", lambda gpu: Sensors() if gpu.ordinal else hot)
    monkeypatch.setattr(usage, "read_processes", lambda gpu: processes.get(gpu.ordinal))


@pytest.mark.usefixtures("busy_node")
@drives
async def test_the_focus_shows_eight_gpus_and_our_process_and_zoom_shows_the_rest(bench):
    async with opened(bench) as user:
        await user.sees("throttled: heat · 88°C · 412 W", "device")
        await user.press("1")
        eighth = f"7/{recording.gibibytes()}"
        for text in (eighth, "7%", "412/700 W · 88°C", "throttled: heat", "7 app (ours) 1 GiB"):
            await user.sees(text, "device")
        await user.sees("more processes", "device")
        await user.press("z")
        await user.sees("0 108 [red]train alice 9 GiB 1 55 ? ? ?", "device")
        await user.sees("processes on GPU 2, 3, 4, 5, 6, 7: unknown", "device")
        await user.press("z", "slash", *"threads per block")
        await user.sees("threads per block 1,024", "device")
        assert not user.reads(eighth, "device")
