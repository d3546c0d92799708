"""Images of device code (cubin, PTX, LTO IR or Tile IR), and the fatbins that pack them."""

import re
from collections.abc import Iterator
from struct import Struct as Layout
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cudascope.model.launches.conditions import Code
from cudascope.model.problems import BadInputError
from cudascope.model.sizes import round_up
from cudascope.readers.binaries.span import Span

ImageKind = Literal["cubin", "ptx", "lto", "tile", "unknown"]
Packing = Literal["lz4", "zstd"]

_LARGEST_IMAGE = 1 << 30  # the largest in PyTorch is 40 MiB
_BEST_LZ4_RATIO = 255

MAGIC = b"\x50\xed\x55\xba"

_HEADER = Layout("<4s2xHQ")
_ENTRY = Layout("<H2xIQIIHHIIIQ8xQ")
_PAIR = Layout("<II")  # the options' place and size, or the members' count and size
_ALIGNMENT = 8
_AN_ENTRY = "a fatbin's entry"
_CONCATENATED = 0x100
_KINDS: dict[int, ImageKind] = {1: "ptx", 2: "cubin", 8: "lto", 0x80: "tile"}
_PACKINGS: dict[int, Packing] = {0x2000: "lz4", 0x8000: "zstd"}
_ARCH_LETTERS = {0x100000: "a", 0x200000: "f"}
_PADDING_STEP = 4096
# The only ptxas options that are passed on from a binary. The binary is untrusted, and other
# options might make ptxas read or write a file.
_OPTION_FOR_CODE = (
    r"(?<!\S)(?:(--?(?:O|opt-level|maxrregcount|maxntid|minnctapersm|register-usage-level|fmad"
    r"|dlcm|def-load-cache|dscm|def-store-cache))[= ]*(\w+)"
    r"|(-g|--device-debug|--dont-merge-basicblocks|--return-at-end))(?!\S)"
)


class Image(Struct, frozen=True):
    """One piece of device code in a binary. It is read and unpacked only on request."""

    kind: ImageKind
    arch: str  # such as sm_90 or sm_90a, for PTX too
    stored: Span
    packing: Packing | None = None
    unpacked_size: int = 0
    unit: object = None  # identifies its fatbin; the driver picks one image from each fatbin
    ptx_version: tuple[int, int] | None = None
    ptxas_options: str = ""  # stored with PTX, so that the driver compiles it as the build would
    part: tuple[int, int] | None = None  # its offset and size, if it is packed with other images

    @property
    def code(self) -> Code:
        """The image's kind and architecture, as a `Code`. For Tile IR, the kind is "unknown"."""
        return Code("unknown" if self.kind == "tile" else self.kind, self.arch)

    @property
    def options_for_code(self) -> list[str]:
        """The image's ptxas options that affect the compiled code, such as `--fmad=false`."""
        found = re.findall(_OPTION_FOR_CODE, self.ptxas_options)
        return [switch or f"{name}={value}" for name, value, switch in found]

    def read(self) -> bytes:
        """Returns the image's bytes. Cubins and PTX are decompressed; other kinds are not."""
        if max(self.stored.size, self.unpacked_size) > _LARGEST_IMAGE:
            raise BadInputError(f"an {self.arch} image claims to be over 1 GiB")
        data: bytes | None = self.stored.read()
        if data and self.packing:
            data = (_from_zstd if self.packing == "zstd" else _from_lz4)(data, self.unpacked_size)
        if not data:
            raise BadInputError(f"an {self.arch} image can't be decompressed")
        if self.part:
            data = Span.of_bytes(data).read_part(*self.part, f"an {self.arch} image")
        return data.rstrip(b"\0") if self.kind == "ptx" else data


class _Entry(Struct, frozen=True):
    code: int
    # Where its data starts, counted from the start of its header. For an image inside an
    # `nvcc --concat` entry, it is counted from the start of that entry's unpacked data.
    offset: int
    size: int
    packed_size: int
    options_at: int
    minor: int
    major: int
    arch_number: int
    name_at: int
    name_size: int
    flags: int
    unpacked_size: int


def _from_zstd(packed: bytes, size: int) -> bytes | None:
    import zstandard  # imported here, so that an uncompressed cubin saves the 3 ms

    try:
        if zstandard.frame_content_size(packed) not in (size, -1):
            return None
        return zstandard.ZstdDecompressor().decompress(packed, max_output_size=size)
    except zstandard.ZstdError:
        return None


def _from_lz4(packed: bytes, size: int) -> bytes | None:
    # Imported here, since only compressed images need it.
    import lz4.block  # type: ignore[import-untyped]

    if size > _BEST_LZ4_RATIO * len(packed):
        return None
    try:
        return bytes(lz4.block.decompress(packed, uncompressed_size=size))
    except lz4.block.LZ4BlockError:
        return None


def fatbin_images(span: Span) -> Iterator[Image]:
    """Yields the images in a .fatbin file, or in all the fatbins of a host binary's section."""
    position = 0
    while position < span.size:
        magic, header_size, size = span.unpack(_HEADER, position, "a fatbin's header")
        if magic != MAGIC or header_size < _HEADER.size:
            raise BadInputError("a fatbin's header is damaged")
        yield from _entries(span.part(position + header_size, size, "a fatbin"))
        position = _after_padding(span, position + header_size + size)


def _after_padding(span: Span, position: int) -> int:
    while (ahead := span.peek(position, _PADDING_STEP)).startswith(b"\0"):
        position += len(ahead) - len(ahead.lstrip(b"\0"))
    return position


def _entries(body: Span) -> Iterator[Image]:
    position, unit = 0, object()
    while position < body.size:
        entry = _Entry(*body.unpack(_ENTRY, position, _AN_ENTRY))
        if entry.offset < _ENTRY.size:
            raise BadInputError(f"{_AN_ENTRY} is damaged")
        header = body.part(position, entry.offset, _AN_ENTRY)
        stored = body.part(position + entry.offset, entry.size, _AN_ENTRY)
        position += entry.offset + entry.size
        if entry.code == _CONCATENATED:
            yield from _members(entry, header, stored, unit)
        else:
            yield _packed(_image(entry, header, stored, unit), entry)


def _members(whole: _Entry, header: Span, stored: Span, unit: object) -> Iterator[Image]:
    """Yields the separate images inside `whole`, a fatbin entry made by `nvcc --concat`."""
    count, _ = header.unpack(_PAIR, _ENTRY.size, _AN_ENTRY)
    # The entry's own header is followed by a header for each image.
    position = _ENTRY.size + _PAIR.size
    for _ in range(count):
        member = _Entry(*header.unpack(_ENTRY, position, _AN_ENTRY))
        own = header.part(position, header.size - position, _AN_ENTRY)
        position += _header_size(member, own)
        image = _packed(_image(member, own, stored, unit), whole)
        yield replace(image, part=(member.offset, member.size))


def _header_size(member: _Entry, header: Span) -> int:
    """Returns the size of one image's header, inside an entry made by `nvcc --concat`."""
    # No field records the size, but the header ends with two strings: a name and the options.
    texts = [(member.name_at, member.name_size)]
    if member.options_at:
        texts.append(header.unpack(_PAIR, member.options_at, _AN_ENTRY))
    return round_up(max(_ENTRY.size, *(start + size + 1 for start, size in texts)), _ALIGNMENT)


def _image(entry: _Entry, header: Span, stored: Span, unit: object) -> Image:
    kind = _KINDS.get(entry.code, "unknown")
    letter = next((each for flag, each in _ARCH_LETTERS.items() if entry.flags & flag), "")
    version = (entry.major, entry.minor) if kind == "ptx" and entry.major else None
    options = _options(header, entry.options_at) if kind == "ptx" and entry.options_at else ""
    arch = f"sm_{entry.arch_number}{letter}"
    return Image(kind, arch, stored, unit=unit, ptx_version=version, ptxas_options=options)


def _packed(image: Image, entry: _Entry) -> Image:
    """Marks a cubin or PTX image as compressed if its fatbin entry says so.

    Other kinds of image are returned as they are, since cudascope never unpacks them.
    """
    packing = next((name for flag, name in _PACKINGS.items() if entry.flags & flag), None)
    if packing is None or image.kind not in ("cubin", "ptx"):
        return image
    packed = image.stored.part(0, entry.packed_size, _AN_ENTRY)
    return replace(image, stored=packed, packing=packing, unpacked_size=entry.unpacked_size)


def _options(header: Span, position: int) -> str:
    what = "a fatbin entry's options"
    start, size = header.unpack(_PAIR, position, what)
    return header.read_part(start, size, what).decode("utf-8", "replace").strip("\0 ")
