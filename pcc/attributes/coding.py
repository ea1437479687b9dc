"""Codes a cloud's attributes as sections of a stream, with the decoded geometry as context."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pcc.attributes.layout import MAX_CHANNEL_COUNT, AttributeLayout, ChannelId, find_color_channels
from pcc.attributes.lossless.channels import (
    IntegerChannel,
    MortonOrderedPoints,
    choose_methods,
    decode_channels,
    decode_sequence,
    encode_channels,
    encode_sequence,
)
from pcc.attributes.lossless.integer_mapping import (
    IntegerMapping,
    MappedColumn,
    map_from_integers,
    map_to_integers,
)
from pcc.attributes.lossy_color import decode_lossy_color, encode_lossy_color
from pcc.bitstream.container import ATTRIBUTE_PREFIX
from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.codecs.base import Sections
from pcc.errors import PccError, StreamError

MAX_TILE_VALUES = 1 << 25  # the decoder accepts twice this, since lossy geometry may add points
_PALETTE_SAMPLE_SIZE = 1 << 14


def encode_attributes(
    attributes: dict[str, np.ndarray],
    points: MortonOrderedPoints | None,
    color_qp: int | None,
    coded_names: Collection[str],
) -> Sections:
    """Return a section for each attribute, and the `colour` section if color is lossy.

    Args:
        attributes: Arrays with a row for each decoded point.
        points: The decoded geometry, or None for an empty cloud.
        color_qp: The quantization parameter of color, or None for lossless color.
        coded_names: Attributes that the geometry method has coded. Their sections hold only the layout.
    """
    layouts = [AttributeLayout.from_array(name, values) for name, values in attributes.items()]
    if not points:
        return {ATTRIBUTE_PREFIX + layout.name: layout.to_bytes() for layout in layouts}
    if (value_count := len(points) * sum(layout.channel_count for layout in layouts)) > 2 * MAX_TILE_VALUES:
        raise PccError(
            f"a decoded tile has {value_count} attribute values, and the limit is {2 * MAX_TILE_VALUES}"
        )
    remaining = [layout for layout in layouts if layout.name not in coded_names]
    columns = {
        (layout.name, index): column
        for layout in remaining
        for index, column in enumerate(layout.split_channels(attributes[layout.name]).T)
    }
    sections, color_ids = {}, find_color_channels(remaining)
    if color_qp is not None and color_ids:
        sections["colour"] = encode_lossy_color(
            [columns.pop(channel_id) for channel_id in color_ids], points, color_qp
        )
    records, channels = {}, {}
    for channel_id, column in columns.items():
        records[channel_id], channels[channel_id] = map_column(column)
    if "colour" not in sections and color_ids:
        green = channels[color_ids[1]]
        for channel in (channels[color_ids[0]], channels[color_ids[2]]):
            if _is_predicted_from_green(channel.max_value, green.max_value):
                channel.values = channel.values - green.values + green.max_value
                channel.max_value += green.max_value
    ordered = [channels[channel_id] for channel_id in _sort_for_coding(list(channels), color_ids)]
    choose_methods(ordered, points)
    encode_channels(ordered, points)
    for layout in layouts:
        coded_ids = (
            channel_id
            for index in range(layout.channel_count)
            if (channel_id := (layout.name, index)) in channels
        )
        sections[ATTRIBUTE_PREFIX + layout.name] = layout.to_bytes() + b"".join(
            records[channel_id] + encode_length_prefixed(channels[channel_id].to_bytes())
            for channel_id in coded_ids
        )
    return sections


def decode_attributes(
    sections: Sections, points: MortonOrderedPoints | None, method_attributes: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return all attributes, in the order of the encoder's input.

    Args:
        sections: The sections of one tile.
        points: The decoded geometry, or None for an empty cloud.
        method_attributes: The attributes that the geometry method has decoded.
    """
    row_count = len(points) if points else 0
    readers = {
        name.removeprefix(ATTRIBUTE_PREFIX): ByteReader(section)
        for name, section in sections.items()
        if name.startswith(ATTRIBUTE_PREFIX)
    }
    layouts = [AttributeLayout.from_reader(name, reader) for name, reader in readers.items()]
    channel_count = sum(layout.channel_count for layout in layouts)
    if channel_count > MAX_CHANNEL_COUNT or channel_count * row_count > 2 * MAX_TILE_VALUES:
        raise StreamError(
            f"the stream declares {channel_count} values for each of {row_count} points in one tile"
        )
    remaining = [layout for layout in layouts if layout.name not in method_attributes]
    tables = {
        layout.name: np.empty((row_count, layout.channel_count), layout.channel_dtype) for layout in remaining
    }
    if not points:
        return {layout.name: layout.join_channels(tables[layout.name]) for layout in layouts}
    color_ids = find_color_channels(remaining)
    lossy_ids = color_ids if "colour" in sections else []
    records = {
        (layout.name, index): ColumnRecord.from_reader(readers[layout.name], row_count, layout.channel_dtype)
        for layout in remaining
        for index in range(layout.channel_count)
        if (layout.name, index) not in lossy_ids
    }
    green_max = records[color_ids[1]].max_value if color_ids and not lossy_ids else 0
    differential_ids = [
        channel_id
        for channel_id in color_ids[::2]
        if not lossy_ids and _is_predicted_from_green(records[channel_id].max_value, green_max)
    ]
    channels = {
        channel_id: IntegerChannel.from_reader(
            ByteReader(record.channel_data),
            row_count,
            record.max_value + green_max * (channel_id in differential_ids),
        )
        for channel_id, record in records.items()
    }
    decode_channels(
        [channels[channel_id] for channel_id in _sort_for_coding(list(channels), color_ids)], points
    )
    for channel_id in differential_ids:
        channels[channel_id].values += channels[color_ids[1]].values - green_max
    for (name, index), record in records.items():
        tables[name][:, index] = record.restore_column(channels.pop((name, index)).values, tables[name].dtype)
    if lossy_ids:
        color_columns = decode_lossy_color(
            sections["colour"], points, [tables[name].dtype for name, _ in lossy_ids]
        )
        for (name, index), column in zip(lossy_ids, color_columns, strict=True):
            tables[name][:, index] = column
    return {
        layout.name: layout.join_channels(tables[layout.name])
        if layout.name in tables
        else method_attributes[layout.name].astype(layout.dtype, copy=False)
        for layout in layouts
    }


def _is_predicted_from_green(max_value: int, green_max: int) -> bool:
    """Return whether red or blue is coded as its difference from green, which needs similar ranges."""
    return max_value < 2 * green_max < 4 * max_value < 1 << 32


def _sort_for_coding(channel_ids: list[ChannelId], color_ids: list[ChannelId]) -> list[ChannelId]:
    first = [channel_id for channel_id in (*color_ids[1:2], *color_ids[::2]) if channel_id in channel_ids]
    return first + [channel_id for channel_id in channel_ids if channel_id not in first]


@dataclass(frozen=True)
class ColumnRecord:
    """One coded column. With a palette, `mapping` applies to its entries, and the channel indexes them."""

    mapping: IntegerMapping
    palette: np.ndarray | None
    remainder: bytes
    channel_data: bytes

    @classmethod
    def from_reader(cls, reader: ByteReader, row_count: int, dtype: np.dtype) -> "ColumnRecord":
        mapping, palette_size = IntegerMapping.from_reader(reader, dtype), reader.read_varint()
        if palette_size > row_count:
            raise StreamError("the stream is corrupt: a palette has more entries than there are points")
        palette = decode_sequence(reader, palette_size, mapping.max_value) if palette_size else None
        return cls(mapping, palette, reader.read_length_prefixed(), reader.read_length_prefixed())

    @property
    def max_value(self) -> int:
        return self.mapping.max_value if self.palette is None else len(self.palette) - 1

    def restore_column(self, integers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        reader = ByteReader(self.remainder)
        if self.palette is None:
            return map_from_integers(self.mapping, integers, dtype, reader)
        return map_from_integers(self.mapping, self.palette, dtype, reader).take(integers, mode="clip")


def map_column(column: np.ndarray) -> tuple[bytes, IntegerChannel]:
    """Return the bytes of a column's record up to its channel, and that channel."""
    bits = column.view(f"i{column.itemsize}") if column.dtype.kind == "f" else column
    sample = bits[:: len(bits) // _PALETTE_SAMPLE_SIZE + 1]
    if column.itemsize > 1 and 1 < len(np.unique(sample)) <= len(sample) // 8:
        distinct = np.unique(bits)
        order = np.argsort(distinct.view(column.dtype), kind="stable")
        palette = map_to_integers(distinct[order].view(column.dtype))
        if 2 * len(distinct) < palette.mapping.max_value or palette.mapping.bits:
            channel = IntegerChannel(np.argsort(order)[np.searchsorted(distinct, bits)], len(distinct) - 1)
            entries = encode_sequence(palette.integers, palette.mapping.max_value)
            return _encode_record_header(palette, len(distinct), entries), channel
    mapped = map_to_integers(column)
    return _encode_record_header(mapped, 0, b""), IntegerChannel(mapped.integers, mapped.mapping.max_value)


def _encode_record_header(mapped: MappedColumn, palette_size: int, palette: bytes) -> bytes:
    remainder = encode_length_prefixed(mapped.encode_remainder())
    return mapped.mapping.to_bytes() + encode_varints([palette_size]) + palette + remainder
