import pytest

from cudascope.actions.kernel.verdict import assess
from cudascope.model.hardware.catalogue import find_gpu
from cudascope.model.kernels.kernel import Kernel
from cudascope.model.launches.shape import Shape
from cudascope.render.kernel.detail import render_summary


def test_the_summary_says_when_the_figures_are_another_architectures():
    kernel = Kernel("_Z1kv", "sm_80", registers=32, shared=0)
    row = assess(kernel, find_gpu("h200"), Shape())
    assert "compiled for sm_80, not sm_90" in render_summary(row).plain


def test_the_summary_names_the_file_that_made_the_figures_stale():
    kernel = Kernel("k", "sm_90", registers=32, shared=0).with_build(changed_input="/src/tile.cuh")
    summary = render_summary(assess(kernel, find_gpu("h200"), Shape())).plain
    assert summary.splitlines()[0] == "Stale: these figures are from before tile.cuh changed."


@pytest.mark.parametrize("threads", [256, 1024])
@pytest.mark.parametrize("awaits_link", [False, True])
def test_occupancy_is_not_charted_before_the_link(threads, awaits_link):
    kernel = Kernel("k", "sm_90", registers=24, shared=0, awaits_link=awaits_link)
    row = assess(kernel, find_gpu("h200"), Shape(block=(threads, 1, 1)))
    assert ("occupancy by block size" in render_summary(row).plain) != awaits_link
