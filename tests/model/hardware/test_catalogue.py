import json
from pathlib import Path

import pytest

from cudascope.compiler.nvrtc import Nvrtc
from cudascope.model.hardware.architectures import ARCHITECTURES, architecture_of
from cudascope.model.hardware.cards import CARDS
from cudascope.model.hardware.catalogue import catalogue, find_gpu, gpu_from_attributes, gpu_of_arch
from cudascope.model.problems import BadInputError

H200 = json.loads((Path(__file__).parents[2] / "data" / "h200-device.json").read_text())


@pytest.mark.parametrize(
    ("target", "name"),
    [("sm_90a", "sm_90"), ("sm_100f", "sm_100"), ("compute_86", "sm_86"), ("sm_50", "sm_50")],
)
def test_a_compilers_target_names_its_architecture(target, name):
    assert architecture_of(target) is ARCHITECTURES[name]
    assert (gpu_of_arch(target).name, gpu_of_arch(target).sm_count) == (name, None)


@pytest.mark.parametrize("target", [None, "", "sm_35", "sm_990", "sm_90x", "h200"])
def test_an_unknown_target_has_no_architecture(target):
    assert architecture_of(target) is None
    assert gpu_of_arch(target) is None


def test_every_target_of_the_installed_compiler_is_known():
    numbers = Nvrtc().architectures
    assert numbers
    assert {f"sm_{number}" for number in numbers} <= set(ARCHITECTURES)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("sm_86", "sm_86"),
        ("SM_90a", "sm_90a"),
        ("8.6", "sm_86"),
        (" 86 ", "sm_86"),
        ("12.0", "sm_120"),
        ("100", "sm_100"),
        ("h200", "H200"),
        ("h100", "H100 SXM"),
        ("a100", "A100 80GB"),
        ("rtx4090", "RTX 4090"),
        ("4090", "RTX 4090"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("NVIDIA A100-SXM4-40GB", "A100 40GB"),
        ("Tesla V100-SXM2-32GB", "V100 32GB"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada"),
    ],
)
def test_find_gpu(text, name):
    assert find_gpu(text).name == name


@pytest.mark.parametrize(
    ("printed", "arch", "sm_count", "gib"),
    [
        ("NVIDIA B300 SXM6 AC", "sm_103", 148, 270),
        ("NVIDIA GB300", "sm_103", 152, None),
        ("NVIDIA GH200 144G HBM3e", "sm_90", 132, 144),
        ("NVIDIA H800", "sm_90", 132, 80),
        ("NVIDIA H20-3e", "sm_90", 78, 141),
        ("NVIDIA A800-SXM4-80GB", "sm_80", 108, 80),
        ("NVIDIA A800 80GB PCIe", "sm_80", 108, 80),
        ("NVIDIA A100-PCIE-40GB", "sm_80", 108, 40),
        ("NVIDIA L20", "sm_89", 92, 48),
        ("NVIDIA L4", "sm_89", 58, 24),  # as the driver reports; TechPowerUp lists 60 SMs
        ("NVIDIA A10G", "sm_86", 80, 24),  # as the driver reports; TechPowerUp lists 72 SMs
        ("Tesla V100S-PCIE-32GB", "sm_70", 80, 32),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "sm_120", 188, 96),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "sm_120", 188, 96),
        ("NVIDIA RTX PRO 5000 72GB Blackwell", "sm_120", 110, 72),
        ("NVIDIA RTX PRO 4000 Blackwell SFF Edition", "sm_120", 70, 24),
        ("NVIDIA RTX 4000 SFF Ada Generation", "sm_89", 48, 20),
        ("NVIDIA RTX A1000", "sm_86", 18, 8),
        ("Quadro RTX 4000", "sm_75", None, 8),
        ("Quadro RTX 4000 with Max-Q Design", "sm_75", None, 8),
        ("NVIDIA GeForce GTX 1650", "sm_75", None, 4),
        ("GeForce GTX 1070", "sm_61", None, 8),
        ("NVIDIA GeForce RTX 5060 Ti", "sm_120", 36, None),
        ("RTX 5060 Ti 16GB", "sm_120", 36, 16),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "sm_89", 76, 16),
        ("RTX 4090 Max-Q", "sm_89", 76, 16),
        ("NVIDIA GeForce RTX 3070 with Max-Q Design", "sm_86", 40, 8),
        ("NVIDIA GeForce RTX 3080", "sm_86", None, None),
        ("NVIDIA GeForce RTX 2070 SUPER", "sm_75", 40, 8),
        ("NVIDIA GeForce RTX 2080 Super with Max-Q Design", "sm_75", 48, 8),
        ("Orin (nvgpu)", "sm_87", None, None),
    ],
)
def test_names_as_nvidia_smi_prints_them(printed, arch, sm_count, gib):
    gpu = find_gpu(printed)
    assert (gpu.arch.name, gpu.sm_count, gpu.memory) == (arch, sm_count, gib and gib << 30)


def test_every_entry_is_found_by_its_own_name_and_aliases():
    assert [find_gpu(gpu.name) for gpu in catalogue()] == catalogue()
    for card in CARDS:
        assert all(find_gpu(alias).name == card.name for alias in card.aliases)


def test_cards_come_before_bare_architectures():
    names = [gpu.name for gpu in catalogue()]
    assert names == [card.name for card in CARDS] + list(ARCHITECTURES)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("sm_85", "nearest: sm_86"),
        ("3.5", "nearest: sm_50"),
        ("rtx 4091", "RTX 4090"),
        ("RTX A5000 Laptop GPU", "nearest: RTX A5000"),
        ("", "such as sm_86"),
        ("nvidia", "such as h200"),
    ],
)
def test_an_unknown_gpu_is_refused_with_the_nearest_choices(text, hint):
    with pytest.raises(BadInputError, match=hint):
        find_gpu(text)


def test_a_real_h200_matches_its_catalogue_entry():
    gpu = gpu_from_attributes(H200["name"], H200["total_memory"], H200["attributes"], 1, "GPU-a")
    listed = find_gpu(H200["name"])
    assert (gpu.arch, gpu.sm_count) == (listed.arch, listed.sm_count)
    assert (gpu.memory, gpu.ordinal, gpu.uuid) == (H200["total_memory"], 1, "GPU-a")


def test_a_device_newer_than_the_table_uses_the_drivers_figures():
    newer = {"COMPUTE_CAPABILITY_MAJOR": 15, "MAX_THREADS_PER_MULTIPROCESSOR": 4096}
    arch = gpu_from_attributes("Next", 1, H200["attributes"] | newer, 0, None).arch
    assert (arch.name, arch.threads_per_sm, arch.cluster_launch) == ("sm_150", 4096, True)


def test_attributes_that_an_old_driver_refuses_mean_no_support():
    attributes = H200["attributes"] | {"MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 0}
    del attributes["CLUSTER_LAUNCH"]
    arch = gpu_from_attributes("Old", 1, attributes, 0, None).arch
    assert (arch.cluster_launch, arch.shared_opt_in) == (False, 49152)
