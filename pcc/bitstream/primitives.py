"""Variable-length integers and length-prefixed byte strings, from which all stream syntax is built."""

import struct
import zlib
from collections.abc import Iterable

from pcc.errors import StreamError


def encode_varints(values: Iterable[int]) -> bytes:
    """Encode non-negative `values` as LEB128: seven bits per byte, least significant first."""
    output = bytearray()
    for value in map(int, values):
        while value > 0x7F:
            output.append(value & 0x7F | 0x80)
            value >>= 7
        output.append(value)
    return bytes(output)


def encode_signed_varints(values: Iterable[int]) -> bytes:
    """Encode `values` as zigzag varints: 0, -1, 1, -2 ... become 0, 1, 2, 3 ..."""
    return encode_varints(2 * value if value >= 0 else -2 * value - 1 for value in map(int, values))


def encode_length_prefixed(data: bytes) -> bytes:
    """Return the length of `data` as a varint, followed by `data`."""
    return encode_varints([len(data)]) + data


def encode_float64(value: float) -> bytes:
    """Encode `value` as a length-prefixed big-endian float64 without its trailing zero bytes."""
    return encode_length_prefixed(struct.pack(">d", value).rstrip(b"\0"))


def deflate_bytes(data: bytes) -> bytes:
    """Compress `data` as raw DEFLATE."""
    return zlib.compress(data, wbits=-15)


def inflate_bytes(data: bytes, max_size: int) -> bytes:
    """Decompress the raw DEFLATE `data`, and stop after `max_size` bytes of output."""
    try:
        return zlib.decompressobj(-15).decompress(data, max_size)
    except zlib.error as error:
        raise StreamError(f"the stream has a corrupt DEFLATE section: {error}") from error


class ByteReader:
    """Reads the syntax elements of `data` in order. Reading past its end raises `StreamError`."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def read_bytes(self, count: int) -> bytes:
        if count > self.remaining:
            raise StreamError("the stream is truncated")
        self._position += count
        return self._data[self._position - count : self._position]

    def read_remaining(self) -> bytes:
        return self.read_bytes(self.remaining)

    def read_varint(self) -> int:
        value = 0
        for shift in range(0, 63, 7):
            (byte,) = self.read_bytes(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise StreamError("the stream has a varint of more than 63 bits")

    def read_signed_varint(self) -> int:
        value = self.read_varint()
        return ~(value >> 1) if value & 1 else value >> 1

    def read_length_prefixed(self) -> bytes:
        return self.read_bytes(self.read_varint())

    def read_float64(self) -> float:
        return struct.unpack(">d", self.read_length_prefixed().ljust(8, b"\0")[:8])[0]
