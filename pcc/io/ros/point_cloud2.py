"""One sensor_msgs/PointCloud2 message as a cloud. metadata["ros"] holds everything but its points."""

from functools import cache
from typing import Any

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError, require_extra
from pcc.io.columns import assemble_cloud, get_fields, require_distinct_names
from pcc.io.ros.storage import Topic
from pcc.utils.format_errors import translate_errors

# By PointField.datatype.
_TYPE_CODES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "b1"], 1))
_PADDING_FIELD = "_"  # as PCL names it


def parse_point_cloud2(data: bytes, topic: Topic, log_time: int) -> PointCloud:
    """Return the cloud in the serialized message `data`, which was recorded at `log_time` in nanoseconds."""
    typestore = _load_typestore(topic.encoding)
    deserialize = typestore.deserialize_ros1 if topic.encoding == "ros1" else typestore.deserialize_cdr
    with translate_errors("not a valid PointCloud2 message"):
        message = deserialize(data, "sensor_msgs/msg/PointCloud2")
        points = _view_points(message)
    cloud = assemble_cloud([get_fields(points)], len(points), regroup=False)
    header = message.header
    cloud.metadata["ros"] = {
        "topic": topic.name,
        "log_time": log_time,
        "stamp": header.stamp.sec * 10**9 + header.stamp.nanosec,
        "frame_id": header.frame_id,
        **({"seq": header.seq} if topic.encoding == "ros1" else {}),
        "fields": [[field.name, field.offset, field.datatype, field.count] for field in message.fields],
        **{name: getattr(message, name) for name in ("point_step", "row_step", "is_bigendian", "is_dense")},
    }
    if message.height > 1:
        cloud.metadata["shape"] = [message.height, message.width]
    return cloud


@cache
def _load_typestore(encoding: str) -> Any:
    with require_extra("ros"):
        from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.LATEST)


def _view_points(message: Any) -> np.ndarray:
    height, width, point_step = message.height, message.width, message.point_step
    fields = [field for field in message.fields if field.name != _PADDING_FIELD]
    if not (fields or height * width):  # some drivers publish a default message before the first sweep
        return np.empty(0, [(axis, "f4") for axis in "xyz"])
    require_distinct_names(names := [field.name for field in fields])
    byte_order, formats = ">" if message.is_bigendian else "<", []
    for field in fields:
        if field.datatype not in _TYPE_CODES:
            raise FormatError(f"field {field.name!r} has the unknown datatype {field.datatype}")
        formats.append((byte_order + _TYPE_CODES[field.datatype], (field.count,) if field.count > 1 else ()))
    offsets = [field.offset for field in fields]
    dtype = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": point_step})
    # Drivers often leave row_step unset or stale, so it counts only if the rows are padded.
    is_packed = len(message.data) == height * width * point_step
    row_step = width * point_step if is_packed else message.row_step
    if len(message.data) != height * row_step or row_step < width * point_step:
        raise FormatError(
            f"it has {len(message.data)} bytes of data for {height} x {width} points of {point_step} bytes"
        )
    return np.ndarray((height, width), dtype, message.data, strides=(row_step, point_step)).reshape(-1)
