"""Lossless coding of a LiDAR survey's coordinates and fields together, with `pcc.survey`."""

from dataclasses import dataclass, replace

import numpy as np

from pcc.attributes.coding import MAX_TILE_VALUES, ColumnRecord, encode_attributes, map_column
from pcc.attributes.layout import MAX_CHANNEL_COUNT, AttributeLayout
from pcc.attributes.lossless.channels import IntegerChannel, MortonOrderedPoints
from pcc.attributes.lossless.integer_mapping import IntegerMapping, map_from_integers, map_to_integers
from pcc.bitstream.container import ATTRIBUTE_PREFIX, Stream
from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.cloud import PointCloud
from pcc.errors import StreamError
from pcc.pipeline.methods.base import DecodedGeometry, EncodedGeometry, GeometryMethod, Tile
from pcc.pipeline.methods.lossless import LosslessMethod, get_las_lattices
from pcc.pipeline.voxel_coding import VoxelDecoder, create_stream, require_tile_size
from pcc.survey.codec import decode_survey, encode_survey, sort_by_acquisition, supports_ranges
from pcc.utils.threads import map_parallel

_PULSE_FIELDS = ("gps_time", "return_number", "number_of_returns")  # the codec's columns after x, y and z
# Each field is context for those after it. The others follow in the cloud's order.
_LEADING_FIELDS = ("classification", "intensity", "green", "red", "blue", "nir")
_TRIAL_ROWS = 1 << 14


@dataclass(frozen=True)
class _Field:
    record: ColumnRecord
    dtype: np.dtype
    is_bit_pattern: bool  # whether the record holds the int32 bit patterns of float32 values

    def restore_values(self, integers: np.ndarray) -> np.ndarray:
        if not self.is_bit_pattern:
            return self.record.restore_column(integers, self.dtype)
        with np.errstate(all="ignore"):
            return (
                self.record.restore_column(integers, np.dtype(np.int32)).view(np.float32).astype(self.dtype)
            )


class SurveyMethod(GeometryMethod):
    """Codes clouds with GPS times or return numbers, if a sample is smaller than with `LosslessMethod`."""

    def encode(self, tile: Tile) -> EncodedGeometry | None:
        config, cloud = self.config, tile.cloud
        if config.is_geometry_lossy or config.max_error is not None or config.loaded_model or config.options:
            return None
        if not {"gps_time", "return_number"} & set(self._list_fields(cloud)):
            return None
        start = max(len(cloud) - _TRIAL_ROWS, 0) // 2
        sample = cloud.select(slice(start, start + _TRIAL_ROWS))
        if (geometry := self.encode_points(sample)) is None:
            return None
        alternative = LosslessMethod(config).encode_points(sample, use_octree=None)
        if self._measure_size(geometry) >= self._measure_size(alternative):
            return None
        return geometry if len(sample) == len(cloud) else self.encode_points(cloud)

    def encode_points(self, cloud: PointCloud) -> EncodedGeometry | None:
        """Code `cloud` without a trial, or return None if its values are out of the codec's range."""
        xyz = cloud.xyz.astype(cloud.xyz.dtype.newbyteorder("="), copy=False)
        lattices, names = get_las_lattices(cloud), self._list_fields(cloud)
        axes = [map_to_integers(xyz[:, axis], lattices[axis] if lattices else None) for axis in range(3)]
        mapped = map_parallel(_map_field, names, [cloud.attributes[name] for name in names])
        records = {name: record for name, (record, _) in zip(names, mapped, strict=True)}
        channels = {name: channel for name, (_, channel) in zip(names, mapped, strict=True)}
        zeros, column_names = np.zeros(len(cloud), np.int64), _list_column_names(names)
        values = {name: channel.values for name, channel in channels.items()}
        columns = [axis.integers for axis in axes] + [values.get(name, zeros) for name in column_names]
        max_values = [axis.mapping.max_value for axis in axes]
        max_values += [channels[name].max_value if name in channels else 0 for name in column_names]
        if not supports_ranges(max_values):
            return None
        rows, has_pulse_times = sort_by_acquisition(
            *(values.get(name, zeros) for name in ("gps_time", "return_number", "scanner_channel"))
        )
        if not self.config.keeps_row_order and (np.diff(rows) != 1).any():
            sorted_method = SurveyMethod(replace(self.config, reorder=False, geometry_only=False))
            return sorted_method.encode_points(cloud.select(rows))  # the identity takes no bytes
        section = [
            *(axis.mapping.to_bytes() + encode_length_prefixed(axis.encode_remainder()) for axis in axes),
            encode_varints([len(names)]),
            *records.values(),
            encode_survey(columns, max_values, rows, has_pulse_times, self.config.effort == "best"),
        ]
        stream = create_stream(xyz, sections={"survey": b"".join(section)})
        return EncodedGeometry(stream, cloud.attributes, np.column_stack(columns[:3]), frozenset(names))

    @staticmethod
    def decode(stream: Stream, voxel_decoder: VoxelDecoder) -> DecodedGeometry | None:
        if "survey" not in stream.sections:
            return None
        require_tile_size(row_count := stream.point_count, stream)
        reader, dtype = ByteReader(stream.sections["survey"]), np.dtype(stream.coordinate_type)
        axes = [(IntegerMapping.from_reader(reader, dtype), reader.read_length_prefixed()) for _ in range(3)]
        fields = _read_fields(reader, stream)
        column_names = _list_column_names(list(fields))
        max_values = [mapping.max_value for mapping, _ in axes]
        max_values += [fields[name].record.max_value if name in fields else 0 for name in column_names]
        columns = decode_survey(reader, row_count, max_values)
        xyz = [
            map_from_integers(mapping, column, dtype, ByteReader(remainder))
            for (mapping, remainder), column in zip(axes, columns[:3], strict=True)
        ]
        attributes = {
            name: fields[name].restore_values(column)
            for name, column in zip(column_names, columns[3:], strict=True)
            if name in fields
        }
        return DecodedGeometry(np.column_stack(xyz), np.column_stack(columns[:3]), attributes)

    def _list_fields(self, cloud: PointCloud) -> list[str]:
        """Return the attributes that this method codes, in coding order: scalars, except lossy color."""
        layouts = [AttributeLayout.from_array(name, values) for name, values in cloud.attributes.items()]
        lossy_names = self.find_lossy_color_names(cloud)
        names = [layout.name for layout in layouts if _is_scalar(layout) and layout.name not in lossy_names]
        leading = [name for name in _LEADING_FIELDS if name in names]
        return leading + [name for name in names if name not in leading]

    def _measure_size(self, geometry: EncodedGeometry) -> int:
        """Return the bytes of `geometry` and of the scalar attributes that this method would code."""
        assert geometry.voxel_coordinates is not None
        cloud = PointCloud(geometry.voxel_coordinates, geometry.attributes)
        attributes = {name: cloud.attributes[name] for name in self._list_fields(cloud)}
        sections = encode_attributes(
            attributes, MortonOrderedPoints(cloud.xyz), None, geometry.coded_attribute_names
        )
        return len(geometry.stream.to_bytes()) + sum(map(len, sections.values()))


def _is_scalar(layout: AttributeLayout) -> bool:
    return layout.shape == () and layout.channel_dtype == layout.dtype.newbyteorder("=")


def _list_column_names(field_names: list[str]) -> list[str]:
    return [*_PULSE_FIELDS, *(name for name in field_names if name not in _PULSE_FIELDS)]


def _map_field(name: str, values: np.ndarray) -> tuple[bytes, IntegerChannel]:
    """Return the description of a field that `_read_fields` parses, and its integers."""
    header = encode_length_prefixed(name.encode()) + AttributeLayout.from_array(name, values).to_bytes()
    values = values.astype(values.dtype.newbyteorder("="))
    is_bit_pattern = name not in _PULSE_FIELDS and _has_logarithmic_scale(values)
    record, channel = map_column(values.astype(np.float32).view(np.int32) if is_bit_pattern else values)
    return header + encode_varints([is_bit_pattern]) + record + encode_length_prefixed(b""), channel


def _has_logarithmic_scale(values: np.ndarray) -> bool:
    """Return whether `values` are non-negative float32 numbers on no lattice, such as probabilities."""
    if values.dtype.kind != "f" or np.signbit(values).any():
        return False
    with np.errstate(all="ignore"):
        if not (values.astype(np.float32) == values).all():
            return False
    return map_to_integers(values[:: len(values) // _TRIAL_ROWS + 1]).mapping.bits > 0


def _read_fields(reader: ByteReader, stream: Stream) -> dict[str, _Field]:
    """Return the description of each coded attribute, by name."""
    field_count = reader.read_varint()
    if field_count > MAX_CHANNEL_COUNT or field_count * stream.point_count > MAX_TILE_VALUES:
        raise StreamError(f"the stream declares {field_count} fields for {stream.point_count} points")
    fields = {}
    for _ in range(field_count):
        name = reader.read_length_prefixed().decode(errors="replace")
        layout = AttributeLayout.from_reader(name, reader)
        if not _is_scalar(layout):
            raise StreamError(f"the stream is corrupt: the survey field {name!r} is not a scalar")
        if stream.sections.get(ATTRIBUTE_PREFIX + name) not in (None, layout.to_bytes()):
            raise StreamError(f"the stream is corrupt: the survey field {name!r} has two layouts")
        is_bit_pattern = bool(reader.read_varint())
        if is_bit_pattern and layout.dtype.kind != "f":
            raise StreamError(f"the stream is corrupt: the survey field {name!r} is not a float")
        dtype = np.dtype(np.int32) if is_bit_pattern else layout.channel_dtype
        record = ColumnRecord.from_reader(reader, stream.point_count, dtype)
        fields[name] = _Field(record, layout.channel_dtype, is_bit_pattern)
    return fields
