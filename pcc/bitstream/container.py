"""The container format of a .pcc file, which docs/bitstream.md specifies."""

import math
import zlib
from collections import Counter
from dataclasses import dataclass
from io import TextIOBase
from typing import Any, BinaryIO, cast

from pcc.bitstream.primitives import (
    ByteReader,
    encode_float64,
    encode_length_prefixed,
    encode_signed_varints,
    encode_varints,
)
from pcc.errors import PccError, StreamError

MAGIC = b"\x89PC"
VERSION = 1
CHECKSUM_BYTES = 4
MAX_POINT_COUNT = 2**31 - 1
MAX_METADATA_BYTES = 1 << 26  # bytes of JSON

# A section's tag and a coordinate type's code are their indices here: append, and never reorder.
ATTRIBUTE_PREFIX, TILE_PREFIX = "attribute ", "tile "  # these two are followed by a name
SECTION_NAMES = (
    *("geometry", "side", "coordinates", "latents", "hyper_latents", "background", "refinement"),
    *("predictive_geometry", "coordinate_mapping", "duplicates", "order", "colour", "metadata"),
    *(ATTRIBUTE_PREFIX, TILE_PREFIX, "voxel_sketch", "attribute_latents"),
    *("calibration", "lattice", "scan", "range", "range_filter", "residuals", "sweep_attributes"),
    "max_error",
    *("tile_index", "tile_rows"),
    "survey",
)
# The prefixes of the sections whose bytes count towards the rate of attributes.
ATTRIBUTE_SECTIONS = (ATTRIBUTE_PREFIX, "colour", "voxel_sketch", "attribute_latents", "sweep_attributes")
COORDINATE_TYPES = ("f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2")


@dataclass(frozen=True)
class Stream:
    """The header fields and the sections of one stream."""

    codec: str
    fingerprint: bytes  # of the weights; empty for a codec that has none
    point_count: int  # in the encoder's input, the denominator of bpp
    coordinate_type: str
    step: float
    origin: tuple[int, int, int]  # in steps
    sections: dict[str, bytes]

    def to_bytes(self) -> bytes:
        fields = [
            MAGIC,
            bytes([VERSION]),
            encode_length_prefixed(self.codec.encode()),
            encode_length_prefixed(self.fingerprint),
            encode_varints([self.point_count, COORDINATE_TYPES.index(self.coordinate_type)]),
            encode_float64(self.step),
            encode_signed_varints(self.origin),
            *(
                self._encode_tag(name) + encode_length_prefixed(section)
                for name, section in self.sections.items()
            ),
        ]
        body = b"".join(fields)
        return body + _compute_checksum(body)

    def _encode_tag(self, name: str) -> bytes:
        for prefix in (ATTRIBUTE_PREFIX, TILE_PREFIX):
            if name.startswith(prefix):
                return encode_varints([SECTION_NAMES.index(prefix)]) + encode_length_prefixed(
                    name.removeprefix(prefix).encode()
                )
        if name not in SECTION_NAMES:
            raise PccError(
                f"codec {self.codec} wrote a section {name!r}; the valid names are {SECTION_NAMES}"
            )
        return encode_varints([SECTION_NAMES.index(name)])

    def parse_tiles(self) -> list["Stream"]:
        """Return the streams in the tile sections. A tile has no tiles of its own."""
        tiles = [
            Stream.from_bytes(section)
            for name, section in self.sections.items()
            if name.startswith(TILE_PREFIX)
        ]
        if tiles and sum(tile.point_count for tile in tiles) != self.point_count:
            raise StreamError(
                f"the tiles do not contain the {self.point_count} points that the stream declares"
            )
        return tiles

    @classmethod
    def from_bytes(cls, data: bytes) -> "Stream":
        if not isinstance(data, bytes | bytearray | memoryview):
            raise StreamError(f"data must be bytes or a binary file object, not {type(data).__name__}")
        data = bytes(data)
        _check_version(ByteReader(data))
        if _compute_checksum(body := data[:-CHECKSUM_BYTES]) != data[-CHECKSUM_BYTES:]:
            raise StreamError("the stream is corrupt or truncated: its checksum does not match")
        stream = read_header(reader := ByteReader(body))
        while reader.remaining:
            name = read_section_name(reader)
            stream.sections[name] = reader.read_length_prefixed()
        return stream


def read_header(reader: ByteReader) -> Stream:
    """Read the fields that precede the sections, and return a stream that has no sections yet."""
    _check_version(reader)
    codec, fingerprint, point_count = (
        reader.read_length_prefixed().decode(errors="replace"),
        reader.read_length_prefixed(),
        reader.read_varint(),
    )
    coordinate_type = _look_up_name(COORDINATE_TYPES, reader.read_varint(), "coordinate type")
    if point_count > MAX_POINT_COUNT:
        raise StreamError(f"the stream declares {point_count} points, and the limit is {MAX_POINT_COUNT}")
    step = reader.read_float64()
    if not (math.isfinite(step) and step > 0):
        raise StreamError(f"the stream's step is {step}, but it must be positive and finite")
    origin = reader.read_signed_varint(), reader.read_signed_varint(), reader.read_signed_varint()
    return Stream(codec, fingerprint, point_count, coordinate_type, step, origin, {})


def read_section_name(reader: ByteReader) -> str:
    """Read a section's tag, and the name that follows some tags."""
    name = _look_up_name(SECTION_NAMES, reader.read_varint(), "section tag")
    has_name = name in (ATTRIBUTE_PREFIX, TILE_PREFIX)
    return name + reader.read_length_prefixed().decode(errors="replace") if has_name else name


def read_stream_bytes(data: bytes | BinaryIO) -> bytes:
    """Return `data`, or the rest of its content if it is a binary file object."""
    return data.read() if hasattr(data, "read") and not isinstance(data, TextIOBase) else cast(bytes, data)


def _check_version(reader: ByteReader) -> None:
    if reader.remaining < len(MAGIC) or reader.read_bytes(len(MAGIC)) != MAGIC:
        raise StreamError("not a pcc stream")
    if (version := reader.read_bytes(1)[0]) != VERSION:
        raise StreamError(f"the stream has format version {version}, and this pcc reads version {VERSION}")


def info(data: bytes | BinaryIO) -> dict[str, Any]:
    """Describe a stream without decoding it. No model is needed.

    Args:
        data: The stream, as bytes or a binary file object.

    Returns:
        A dictionary of `format_version`, `codec`, `fingerprint` (of the weights, in hexadecimal), `points`
        (of the input), `bytes`, `bpp`, `max_error` (or None), `tiles`, `step`, `offset` (of the grid) and
        `parts` (the size in bytes of the header and of each section).

    Raises:
        StreamError: The stream is corrupt or truncated.
    """
    stream = Stream.from_bytes(data := read_stream_bytes(data))
    sizes: Counter[str] = Counter()
    for member in (*(tiles := stream.parse_tiles()), stream):
        sizes.update(
            {
                name: len(section)
                for name, section in member.sections.items()
                if not name.startswith(TILE_PREFIX)
            }
        )
    # Quantized tiles have their own models and steps, so those of the largest are reported.
    quantized_tiles = [tile for tile in tiles if not {"coordinate_mapping", "survey"} & {*tile.sections}]
    main_stream = max(quantized_tiles, key=lambda tile: tile.point_count, default=stream)
    bound = stream.sections.get("max_error")
    return {
        "format_version": VERSION,
        "codec": main_stream.codec,
        "fingerprint": main_stream.fingerprint.hex(),
        "points": stream.point_count,
        "bytes": len(data),
        "bpp": 8 * len(data) / stream.point_count if stream.point_count else None,
        "max_error": ByteReader(bound).read_float64() if bound else None,
        "tiles": len(tiles) or 1,
        "step": main_stream.step,
        "offset": [index * stream.step for index in stream.origin],
        "parts": {"header": len(data) - sum(sizes.values()), **sizes},
    }


def _compute_checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(CHECKSUM_BYTES, "little")


def _look_up_name(names: tuple[str, ...], code: int, field_name: str) -> str:
    if code >= len(names):
        raise StreamError(f"the stream has an unknown {field_name}, {code}; it may need a newer pcc")
    return names[code]
