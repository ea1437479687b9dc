"""The attribute section of a sweep: intensities, and columns that follow from the indices."""

from collections.abc import Callable
from operator import call

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.codecs.range_image.codec import CodedIndices, RangeImageCodec
from pcc.errors import StreamError
from pcc.pipeline.sweep.intensity import decode_intensity, encode_intensity, map_intensity
from pcc.sensor import SensorModel, decode_derived_column, encode_derived_column
from pcc.utils.threads import map_parallel

_MAX_COLUMN_COUNT = 32  # it bounds a decoder's time and memory
_INTENSITY, _DERIVED = range(2)
# A column's type is stored as its index here: append, never reorder.
_DTYPES = tuple(np.dtype(code) for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"))


def encode_sweep_attributes(
    attributes: dict[str, np.ndarray],
    model: SensorModel,
    coded: CodedIndices,
    get_points: Callable[[], np.ndarray],
    codec: RangeImageCodec,
) -> tuple[bytes, list[str]]:
    """Return the section and the names of its columns. `get_points` gives the decoded coordinates."""
    records: dict[str, bytes] = {}
    for name, column in attributes.items():
        if column.ndim != 1 or column.dtype not in _DTYPES or len(records) == _MAX_COLUMN_COUNT:
            continue
        data: bytes | None
        if mapped := map_intensity(name, column):
            method, data = _INTENSITY, encode_intensity(mapped, coded, codec.coders["intensity"])
        else:
            method, data = _DERIVED, encode_derived_column(model, coded.indices, get_points(), column)
        if data is not None:
            records[name] = (
                encode_varints([_DTYPES.index(column.dtype), method])
                + encode_length_prefixed(name.encode())
                + encode_length_prefixed(data)
            )
    return b"".join(records.values()), list(records)


def decode_sweep_attributes(
    section: bytes,
    model: SensorModel,
    coded: CodedIndices,
    get_points: Callable[[], np.ndarray],
    codec: RangeImageCodec,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the coordinates, and the columns in the encoder's order.

    `get_points` decodes the coordinates, on another thread while the intensities are decoded.
    """
    records = _read_records(ByteReader(section))

    def decode_intensities() -> dict[str, np.ndarray]:
        return {
            name: decode_intensity(data, dtype, coded, codec.coders["intensity"])
            for name, (dtype, method, data) in records.items()
            if method == _INTENSITY
        }

    columns, points = map_parallel(call, [decode_intensities, get_points])
    for name, (dtype, method, data) in records.items():
        if method == _DERIVED:
            columns[name] = decode_derived_column(model, coded.indices, points, data, dtype)
    return points, {name: columns[name] for name in records}


def _read_records(reader: ByteReader) -> dict[str, tuple[np.dtype, int, bytes]]:
    records: dict[str, tuple[np.dtype, int, bytes]] = {}
    while reader.remaining:
        dtype_code, method = reader.read_varint(), reader.read_varint()
        name, data = reader.read_length_prefixed().decode(errors="replace"), reader.read_length_prefixed()
        if dtype_code >= len(_DTYPES) or method > _DERIVED:
            raise StreamError(f"attribute {name!r} has an unknown type ({dtype_code}) or method ({method})")
        if name in records or len(records) == _MAX_COLUMN_COUNT:
            raise StreamError(
                f"the sweep repeats attribute {name!r}, or has over {_MAX_COLUMN_COUNT} columns"
            )
        records[name] = _DTYPES[dtype_code], method, data
    return records
