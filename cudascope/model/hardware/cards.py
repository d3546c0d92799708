"""The table of GPU cards, with each one's architecture, SM count and memory.

Memory is the advertised size; the driver reports up to a tenth less. A figure is None if it is
unknown, or if it varies among cards that nvidia-smi gives the same name.
"""

from msgspec import Struct


class Card(Struct, frozen=True):
    name: str
    arch: str
    sm_count: int | None
    memory_gib: int | None
    aliases: tuple[str, ...] = ()  # other names; a model's plain name goes to its commonest variant
    integrated: bool = False  # its memory is the system's
    variants: tuple[str, ...] = ()  # all the cards that this name covers, the largest last


_DATA_CENTRE = (
    Card("GB300", "sm_103", 152, None),
    Card("B300", "sm_103", 148, 270, ("B300 SXM6 AC",)),
    Card("GB200", "sm_100", 152, 186),
    Card("B200", "sm_100", 148, 180),
    Card("GH200", "sm_90", 132, 96, ("GH200 480GB", "GH200 120GB")),
    Card("GH200 144GB", "sm_90", 132, 144, ("GH200 144G HBM3e",)),
    Card("H200", "sm_90", 132, 141, ("H200 NVL",)),
    Card("H100 SXM", "sm_90", 132, 80, ("H100 80GB",)),
    Card("H100 NVL", "sm_90", 132, 94),
    Card("H100 PCIe", "sm_90", 114, 80),
    Card("H800", "sm_90", 132, 80),
    Card("H800 NVL", "sm_90", 132, 94),
    Card("H800 PCIe", "sm_90", 114, 80),
    Card("H20-3e", "sm_90", 78, 141),
    Card("H20", "sm_90", 78, 96),
    Card("L40S", "sm_89", 142, 48),
    Card("L40", "sm_89", 142, 48),
    Card("L20", "sm_89", 92, 48),
    Card("L4", "sm_89", 58, 24),
    Card("L2", "sm_89", None, None),
    Card("A100 80GB", "sm_80", 108, 80, ("A100", "A100 80GB PCIe")),
    Card("A100 40GB", "sm_80", 108, 40, ("A100 PCIe 40GB",)),
    Card("A800 80GB", "sm_80", 108, 80, ("A800", "A800 80GB PCIe")),
    Card("A800 40GB", "sm_80", 108, 40, ("A800 40GB Active",)),
    Card("A30", "sm_80", 56, 24),
    Card("A40", "sm_86", 84, 48),
    Card("A10G", "sm_86", 80, 24),
    Card("A10", "sm_86", 72, 24),
    Card("A10M", "sm_86", None, None),
    Card("A16", "sm_86", 10, 16),
    Card("A2", "sm_86", 10, 16),
    Card("T4", "sm_75", 40, 16, ("T4G",)),
    Card("V100S", "sm_70", 80, 32, ("V100S PCIe 32GB",)),
    Card("V100 32GB", "sm_70", 80, 32, ("V100 PCIe 32GB", "V100 DGXS 32GB", "V100 32GB LS")),
    Card(
        "V100 16GB", "sm_70", 80, 16, ("V100", "V100 PCIe 16GB", "V100 DGXS 16GB", "V100 FHHL 16GB")
    ),
    Card("P100", "sm_60", 56, 16, ("P100 16GB", "P100 PCIe 16GB")),
    Card("P100 12GB", "sm_60", 56, 12, ("P100 PCIe 12GB",)),
    Card("P40", "sm_61", 30, 24),
    Card("P4", "sm_61", 20, 8),
    Card("M60", "sm_52", 16, 8),
    Card("M40 24GB", "sm_52", 24, 24),
    Card("M40", "sm_52", 24, 12),
)

_WORKSTATION = (
    Card("RTX PRO 6000 Blackwell", "sm_120", 188, 96),
    Card("RTX PRO 5000 72GB", "sm_120", 110, 72),
    Card("RTX PRO 5000 Blackwell", "sm_120", 110, 48),
    Card("RTX PRO 4500 Blackwell", "sm_120", 82, 32),
    Card("RTX PRO 4000 Blackwell", "sm_120", 70, 24, ("RTX PRO 4000 SFF",)),
    Card("RTX PRO 2000 Blackwell", "sm_120", 34, 16),
    Card("DGX Spark", "sm_121", 48, 128, ("GB10",), integrated=True),
    Card("RTX 6000 Ada", "sm_89", 142, 48),
    Card("RTX 5880 Ada", "sm_89", 110, 48),
    Card("RTX 5000 Ada", "sm_89", 100, 32),
    Card("RTX 4500 Ada", "sm_89", 60, 24),
    Card("RTX 4000 Ada", "sm_89", 48, 20, ("RTX 4000 SFF Ada",)),
    Card("RTX 2000 Ada", "sm_89", 22, 16, ("RTX 2000E Ada",)),
    Card("RTX A6000", "sm_86", 84, 48),
    Card("RTX A5500", "sm_86", 80, 24),
    Card("RTX A5000", "sm_86", 64, 24),
    Card("RTX A4500", "sm_86", 56, 20),
    Card("RTX A4000", "sm_86", 48, 16, ("RTX A4000H",)),
    Card("RTX A2000 12GB", "sm_86", 26, 12),
    Card("RTX A2000", "sm_86", 26, 6),
    Card("RTX A1000", "sm_86", 18, 8),
    Card("RTX A400", "sm_86", 6, 4),
    Card("Quadro RTX 8000", "sm_75", 72, 48),
    Card("Quadro RTX 6000", "sm_75", 72, 24),
    Card("Quadro RTX 5000", "sm_75", 48, 16),
    Card("Quadro RTX 4000", "sm_75", None, 8),  # 36 SMs in a desktop, 40 in a laptop
    Card("T1000 8GB", "sm_75", 14, 8),
    Card("T1000", "sm_75", 14, 4),
    Card("Quadro GV100", "sm_70", 80, 32),
    Card("TITAN RTX", "sm_75", 72, 24),
    Card("TITAN V", "sm_70", 80, 12),
)

_GEFORCE = (
    Card("RTX 5090", "sm_120", 170, 32),
    Card("RTX 5090 D", "sm_120", 170, 32),
    Card("RTX 5090 D v2", "sm_120", 170, 24),
    Card("RTX 5080", "sm_120", 84, 16),
    Card("RTX 5070 Ti", "sm_120", 70, 16),
    Card("RTX 5070", "sm_120", 48, 12),
    Card("RTX 5060 Ti", "sm_120", 36, None, variants=("RTX 5060 Ti 8GB", "RTX 5060 Ti 16GB")),
    Card("RTX 5060 Ti 16GB", "sm_120", 36, 16),
    Card("RTX 5060 Ti 8GB", "sm_120", 36, 8),
    Card("RTX 5060", "sm_120", 30, 8),
    Card("RTX 5050", "sm_120", 20, 8),
    Card("RTX 4090", "sm_89", 128, 24),
    Card("RTX 4090 D", "sm_89", 114, 24),
    Card("RTX 4080 SUPER", "sm_89", 80, 16),
    Card("RTX 4080", "sm_89", 76, 16),
    Card("RTX 4070 Ti SUPER", "sm_89", 66, 16),
    Card("RTX 4070 Ti", "sm_89", 60, 12),
    Card("RTX 4070 SUPER", "sm_89", 56, 12),
    Card("RTX 4070", "sm_89", 46, 12),
    Card("RTX 4060 Ti", "sm_89", 34, None, variants=("RTX 4060 Ti 8GB", "RTX 4060 Ti 16GB")),
    Card("RTX 4060 Ti 16GB", "sm_89", 34, 16),
    Card("RTX 4060 Ti 8GB", "sm_89", 34, 8),
    Card("RTX 4060", "sm_89", 24, 8),
    Card("RTX 3090 Ti", "sm_86", 84, 24),
    Card("RTX 3090", "sm_86", 82, 24),
    Card("RTX 3080 Ti", "sm_86", 80, 12),
    Card("RTX 3080", "sm_86", None, None, variants=("RTX 3080 10GB", "RTX 3080 12GB")),
    Card("RTX 3080 12GB", "sm_86", 70, 12),
    Card("RTX 3080 10GB", "sm_86", 68, 10),
    Card("RTX 3070 Ti", "sm_86", 48, 8),
    Card("RTX 3070", "sm_86", 46, 8),
    Card("RTX 3060 Ti", "sm_86", 38, 8),
    Card("RTX 3060", "sm_86", 28, None, variants=("RTX 3060 8GB", "RTX 3060 12GB")),
    Card("RTX 3060 12GB", "sm_86", 28, 12),
    Card("RTX 3060 8GB", "sm_86", 28, 8),
    Card("RTX 3050", "sm_86", None, None, ("RTX 3050 OEM",)),
    Card("RTX 3050 8GB", "sm_86", 20, 8),
    Card("RTX 3050 6GB", "sm_86", 18, 6),
    Card("RTX 2080 Ti", "sm_75", 68, 11),
    Card("RTX 2080 SUPER", "sm_75", 48, 8),
    Card("RTX 2080", "sm_75", 46, 8),
    Card("RTX 2070 SUPER", "sm_75", 40, 8),
    Card("RTX 2070", "sm_75", 36, 8),
    Card("RTX 2060 SUPER", "sm_75", 34, 8),
    Card("RTX 2060", "sm_75", None, None, variants=("RTX 2060 6GB", "RTX 2060 12GB")),
    Card("RTX 2060 12GB", "sm_75", 34, 12),
    Card("RTX 2060 6GB", "sm_75", 30, 6),
    Card("GTX 1660 Ti", "sm_75", 24, 6),
    Card("GTX 1660 SUPER", "sm_75", 22, 6),
    Card("GTX 1660", "sm_75", 22, 6),
    Card("GTX 1650", "sm_75", None, 4),  # 14 SMs, or 16 in some laptops
    Card("GTX 1080 Ti", "sm_61", 28, 11),
    Card("GTX 1080", "sm_61", 20, 8),
    Card("GTX 1070", "sm_61", None, 8),  # 15 SMs in a desktop, 16 in a laptop
    Card("GTX 1060 6GB", "sm_61", 10, 6, ("GTX 1060",)),
    Card("GTX 1050 Ti", "sm_61", 6, 4),
    Card("GTX 980", "sm_52", 16, 4),
    Card("GTX 970", "sm_52", 13, 4),
    Card("GTX 750 Ti", "sm_50", 5, 2),
)

_LAPTOP = (
    Card("RTX 5090 Laptop", "sm_120", 82, 24),
    Card("RTX 5080 Laptop", "sm_120", 60, 16),
    Card("RTX 5070 Ti Laptop", "sm_120", 46, 12),
    Card("RTX 5070 Laptop", "sm_120", 36, None),
    Card("RTX 5060 Laptop", "sm_120", 26, 8),
    Card("RTX 5050 Laptop", "sm_120", 20, 8),
    Card("RTX 4090 Laptop", "sm_89", 76, 16),
    Card("RTX 4080 Laptop", "sm_89", 58, 12),
    Card("RTX 4070 Laptop", "sm_89", 36, 8),
    Card("RTX 4060 Laptop", "sm_89", 24, 8),
    Card("RTX 4050 Laptop", "sm_89", 20, 6),
    Card("RTX 3080 Ti Laptop", "sm_86", 58, 16),
    Card("RTX 3080 Laptop", "sm_86", 48, None),
    Card("RTX 3070 Ti Laptop", "sm_86", 46, 8),
    Card("RTX 3070 Laptop", "sm_86", 40, 8),
    Card("RTX 3060 Laptop", "sm_86", 30, 6),
    Card("RTX 3050 Ti Laptop", "sm_86", 20, 4),
    Card("RTX 3050 Laptop", "sm_86", None, None, ("RTX 3050 4GB Laptop", "RTX 3050 6GB Laptop")),
    Card("RTX 2050", "sm_86", 16, 4),
)

_JETSON = (
    Card("Jetson AGX Thor", "sm_110", 20, 128, ("Thor",), integrated=True),
    Card("Jetson AGX Orin 64GB", "sm_87", 16, 64, ("AGX Orin",), integrated=True),
    Card("Jetson Orin NX 16GB", "sm_87", 8, 16, ("Orin NX",), integrated=True),
    Card("Jetson Orin Nano 8GB", "sm_87", 8, 8, ("Orin Nano",), integrated=True),
    Card("Jetson Orin", "sm_87", None, None, ("Orin (nvgpu)",), integrated=True),
    Card("Jetson AGX Xavier", "sm_72", 8, 32, integrated=True),
    Card("Jetson Xavier NX", "sm_72", 6, 8, integrated=True),
    Card("Jetson TX2", "sm_62", 2, 8, integrated=True),
    Card("Jetson Nano", "sm_53", 1, 4, integrated=True),
)

CARDS = _DATA_CENTRE + _WORKSTATION + _GEFORCE + _LAPTOP + _JETSON
