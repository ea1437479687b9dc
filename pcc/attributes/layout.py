"""Attributes of any type and shape as numeric channels, and which of those channels are color."""

import math
import re
from dataclasses import dataclass

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.errors import PccError, StreamError
from pcc.io.color import find_color_columns, is_packed_color

MAX_CHANNEL_COUNT = 4096
ChannelId = tuple[str, int]  # an attribute's name, and the index of one of its channels
_DTYPE_PATTERN = re.compile(r"[<>|]([biufcSU]\d{1,4}|[Mm]8(\[\d{0,4}[a-zA-Z]{1,2}\])?)")


@dataclass(frozen=True)
class AttributeLayout:
    """An attribute's name, its type, and the shape of one point's value."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]

    @classmethod
    def from_array(cls, name: str, values: np.ndarray) -> "AttributeLayout":
        if not (
            isinstance(name, str)
            and name.isprintable()
            and values.ndim <= 8
            and _DTYPE_PATTERN.fullmatch(values.dtype.str)
            and values.itemsize
        ):
            raise PccError(
                f"attribute {name!r} of type {values.dtype} cannot be stored; "
                f"set drop={name!r} (--drop {name}) to omit it"
            )
        return cls(name, values.dtype, values.shape[1:])

    @classmethod
    def from_reader(cls, name: str, reader: ByteReader) -> "AttributeLayout":
        dtype_code, axes = (
            reader.read_length_prefixed().decode(errors="replace"),
            ByteReader(reader.read_length_prefixed()),
        )
        shape = tuple(axes.read_varint() for _ in range(8) if axes.remaining)
        try:
            if (
                _DTYPE_PATTERN.fullmatch(dtype_code)
                and np.dtype(dtype_code).itemsize
                and max(shape, default=0) <= MAX_CHANNEL_COUNT
            ):
                return cls(name, np.dtype(dtype_code), shape)
        except TypeError:
            pass
        raise StreamError(f"the stream is corrupt: attribute {name!r} has an invalid type or shape")

    def to_bytes(self) -> bytes:
        return encode_length_prefixed(self.dtype.str.encode()) + encode_length_prefixed(
            encode_varints(self.shape)
        )

    @property
    def is_packed(self) -> bool:
        return is_packed_color(self.name, self.dtype, self.shape)

    @property
    def channel_dtype(self) -> np.dtype:
        """The type of its channels. A type that is not a plain number is treated as bytes."""
        if self.dtype.kind in "Mm":
            return np.dtype(np.int64)
        is_numeric = self.dtype.kind in "iuf" and self.dtype.itemsize <= 8 and not self.is_packed
        return self.dtype.newbyteorder("=") if is_numeric else np.dtype(np.uint8)

    @property
    def channel_count(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize // self.channel_dtype.itemsize

    def split_channels(self, values: np.ndarray) -> np.ndarray:
        """Return the attribute's `values` as an (N, channel_count) array of `channel_dtype`."""
        native = np.ascontiguousarray(values, self.dtype.newbyteorder("="))
        return native.reshape(-1).view(self.channel_dtype).reshape(len(values), self.channel_count)

    def join_channels(self, channels: np.ndarray) -> np.ndarray:
        """Invert `split_channels`."""
        native = np.ascontiguousarray(channels).reshape(-1).view(self.dtype.newbyteorder("="))
        return native.reshape(len(channels), *self.shape).astype(self.dtype, copy=False)


def find_color_channels(layouts: list[AttributeLayout]) -> list[ChannelId]:
    """Return the red, green and blue channels, or an empty list if there is no color."""
    return find_color_columns({layout.name: (layout.dtype, layout.shape) for layout in layouts})
