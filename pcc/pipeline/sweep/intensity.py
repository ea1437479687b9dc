"""Intensity columns, coded under the intensity network given the ranges."""

import re

import numpy as np

from pcc.attributes.lossless.channels import decode_sequence, encode_sequence
from pcc.attributes.lossless.integer_mapping import (
    IntegerMapping,
    MappedColumn,
    map_from_integers,
    map_to_integers,
)
from pcc.bitstream.primitives import ByteReader, encode_length_prefixed
from pcc.codecs.range_image.channel import ChannelCoder
from pcc.codecs.range_image.codec import CodedIndices
from pcc.errors import StreamError
from pcc.sensor.indices import FITTED

_INTENSITY_NAME = re.compile(
    r"i|(scalar_)?(intensity|reflectance|reflectivity|remission|signal|ambient|near_ir)", re.I
)
_MAX_INTENSITY = (1 << 16) - 1


def map_intensity(name: str, column: np.ndarray) -> MappedColumn | None:
    """Return `column` as integers, if it is an intensity that is not constant and has at most 16 bits."""
    if not _INTENSITY_NAME.fullmatch(name) or column.ndim != 1 or column.dtype.kind not in "iuf":
        return None
    mapped = map_to_integers(column)
    return mapped if mapped.raw is None and 0 < mapped.mapping.max_value <= _MAX_INTENSITY else None


def encode_intensity(mapped: MappedColumn, coded: CodedIndices, coder: ChannelCoder) -> bytes:
    values, others = mapped.integers, b""
    if len(coded.rows) < len(values):
        values, others = (
            values[coded.rows],
            encode_sequence(np.delete(values, coded.rows), mapped.mapping.max_value),
        )
    channel = coder.encode(coded.image, values, coded.ranges)
    return (
        mapped.mapping.to_bytes()
        + encode_length_prefixed(channel.data)
        + encode_length_prefixed(others)
        + mapped.encode_remainder()
    )


def decode_intensity(data: bytes, dtype: np.dtype, coded: CodedIndices, coder: ChannelCoder) -> np.ndarray:
    mapping, row_count = (
        IntegerMapping.from_reader(reader := ByteReader(data), dtype),
        len(coded.indices.row_class),
    )
    if mapping.bits or mapping.max_value > _MAX_INTENSITY:
        raise StreamError(
            f"an intensity column declares values up to {mapping.max_value} and {mapping.bits} raw bits"
        )
    values = coder.decode(coded.image, reader.read_length_prefixed(), coded.ranges)[coded.image.slots].astype(
        np.int64
    )
    others = ByteReader(reader.read_length_prefixed())
    if len(values) < row_count:
        fitted_values, values = values, np.empty(row_count, np.int64)
        values[coded.rows] = fitted_values
        values[coded.indices.row_class != FITTED] = decode_sequence(
            others, row_count - len(coded.rows), mapping.max_value
        )
    return map_from_integers(mapping, values, dtype, reader)
