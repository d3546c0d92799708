"""Builds a `Gpu` from a card's name, a target such as sm_86, or the driver's attributes."""

import re
from functools import cache

from cudascope.model.hardware.architectures import ARCHITECTURES, architecture_of
from cudascope.model.hardware.cards import CARDS, Card
from cudascope.model.hardware.gpu import Architecture, Gpu
from cudascope.model.launches.shape import Dim3
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import GIB

_BARE_ARCHITECTURES = {name: Gpu(name, arch) for name, arch in ARCHITECTURES.items()}
_VARIANTS = {card.name: card.variants for card in CARDS if card.variants}
# These patterns are left as strings, so that only the commands that use them pay to compile them.
_CAPABILITY = r"(?:(?:sm|compute|cc)[_ -]?)?([0-9]{1,2})\.?([0-9])([af]?)"
_OLDEST_WITH_SUFFIX = {"": 0, "a": 90, "f": 100}
_MAX_Q = r"(?:with )?max.q(?: design)?"
# Words to ignore in a card's name, since they never tell two cards in the catalogue apart.
_FILLER = (
    r"nvidia|geforce|tesla|quadro|jetson|blackwell|generation|workstation|server|edition|gpu"
    rf"|{_MAX_Q}|sxm[0-9]?|hbm[0-9]e?"
)
_SERIES = r"^[gr]tx"


def catalogue() -> list[Gpu]:
    return [*map(_gpu_of_card, CARDS), *_BARE_ARCHITECTURES.values()]


def gpu_of_arch(arch: str | None) -> Gpu | None:
    known = architecture_of(arch)
    return None if known is None else _BARE_ARCHITECTURES[known.name]


def find_gpu(text: str) -> Gpu:
    """The GPU that a user means by `sm_86`, `8.6`, `h200` or `NVIDIA GeForce RTX 4090`."""
    if text in _BARE_ARCHITECTURES:  # avoids building the index of cards
        return _BARE_ARCHITECTURES[text]
    # Max-Q means a low-power version: of the laptop card if there is one, else of the desktop card.
    for name in (re.sub(_MAX_Q, "laptop", text.lower()), text):
        if card := _cards_by_key().get(_search_key(name)):
            return _gpu_of_card(card)
    if capability := re.fullmatch(_CAPABILITY, text.strip().lower()):
        number = int(capability[1] + capability[2])
        suffix = capability[3]
        if number >= _OLDEST_WITH_SUFFIX[suffix] and (gpu := gpu_of_arch(f"sm_{number}")):
            return Gpu(gpu.name + suffix, gpu.arch)
        by_distance = sorted(ARCHITECTURES.values(), key=lambda arch: abs(arch.number - number))
        nearest = [arch.name for arch in by_distance[:3]]
    else:
        nearest = _nearest_cards(text)
    hint = f" (nearest: {', '.join(nearest)})" if nearest else ""
    raise BadInputError(
        f"{text!r} is not a GPU in the catalogue{hint}; "
        "name a card such as h200, or an architecture such as sm_86 or 8.6"
    )


def gpu_from_attributes(
    name: str,
    memory: int | None,
    attributes: dict[str, int],
    ordinal: int | None,
    uuid: str | None,
) -> Gpu:
    """Builds a `Gpu` from the driver's device attributes, even for a card not in the catalogue."""
    major = attributes["COMPUTE_CAPABILITY_MAJOR"]
    minor = attributes["COMPUTE_CAPABILITY_MINOR"]
    known = architecture_of(f"sm_{major}{minor}")
    shared_per_block = attributes["MAX_SHARED_MEMORY_PER_BLOCK"]
    arch = Architecture(
        major=major,
        minor=minor,
        family=known.family if known else "unknown family",
        threads_per_sm=attributes["MAX_THREADS_PER_MULTIPROCESSOR"],
        blocks_per_sm=attributes["MAX_BLOCKS_PER_MULTIPROCESSOR"],
        shared_per_sm=attributes["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"],
        # A device without opt-in may report 0.
        shared_opt_in=max(shared_per_block, attributes.get("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", 0)),
        shared_reserved=attributes.get("RESERVED_SHARED_MEMORY_PER_BLOCK", 0),
        shared_per_block=shared_per_block,
        registers_per_block=attributes["MAX_REGISTERS_PER_BLOCK"],
        registers_per_sm=attributes["MAX_REGISTERS_PER_MULTIPROCESSOR"],
        threads_per_block=attributes["MAX_THREADS_PER_BLOCK"],
        max_block=_dim3(attributes, "MAX_BLOCK_DIM"),
        max_grid=_dim3(attributes, "MAX_GRID_DIM"),
        cooperative_launch=bool(attributes.get("COOPERATIVE_LAUNCH")),
        cluster_launch=bool(attributes.get("CLUSTER_LAUNCH")),
    )
    return Gpu(name, arch, attributes["MULTIPROCESSOR_COUNT"], memory, ordinal, uuid, attributes)


def _dim3(attributes: dict[str, int], prefix: str) -> Dim3:
    return attributes[f"{prefix}_X"], attributes[f"{prefix}_Y"], attributes[f"{prefix}_Z"]


def variants_of(gpu: Gpu) -> list[Gpu]:
    """Returns the cards that an ambiguous name may mean, such as the 10 and 12 GB RTX 3080.

    The list is empty if the name is not ambiguous, or the GPU's memory size is known.
    """
    return list(map(find_gpu, _VARIANTS.get(gpu.name, ()))) if gpu.memory is None else []


def _gpu_of_card(card: Card) -> Gpu:
    memory = card.memory_gib and card.memory_gib * GIB
    attributes = {"INTEGRATED": 1} if card.integrated else {}
    return Gpu(card.name, ARCHITECTURES[card.arch], card.sm_count, memory, attributes=attributes)


def _search_key(name: str) -> str:
    return re.sub(_SERIES, "", re.sub(r"[^a-z0-9]", "", re.sub(_FILLER, "", name.lower())))


@cache
def _cards_by_key() -> dict[str, Card]:
    return {_search_key(name): card for card in CARDS for name in (card.name, *card.aliases)}


def _nearest_cards(text: str) -> list[str]:
    from difflib import get_close_matches  # over 1 ms to import, and only a typo needs it

    cards = _cards_by_key()
    wanted = _search_key(text)
    # Suggest prefixes first: the RTX A5000 for "RTX A5000 Laptop GPU", though its chip differs.
    prefixes = [key for key in cards if wanted.startswith(key)]
    keys = [*prefixes, *get_close_matches(wanted, cards, n=5, cutoff=0.5)]
    return list(dict.fromkeys(cards[key].name for key in keys))[:3]
