"""Writing ROS bags and MCAP files for tests."""

import numpy as np
import pytest

POINT_CLOUD2, STRING = "sensor_msgs/msg/PointCloud2", "std_msgs/msg/String"
BAG_NAMES = ["ros1.bag", "sqlite", "mcap", "zstd", "cdr.mcap", "ros1.mcap", "unindexed.mcap"]
START_TIME = 1_700_000_000_123_456_789
_DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}


def create_sweep_records(seed, byte_order="<", shape=(4, 25)):
    """Return an organized sweep with padding between its fields, and one missing return."""
    fields = {"x": "f4", "y": "f4", "z": "f4", "ring": "u2", "time": "f8", "echo": "2i1"}
    formats = [np.dtype(code).newbyteorder(byte_order) for code in fields.values()]
    layout = {"names": list(fields), "formats": formats, "offsets": [0, 4, 8, 16, 24, 32], "itemsize": 40}
    records, rng = np.zeros(shape, np.dtype(layout)), np.random.default_rng(seed)
    for name in fields:
        records[name] = rng.uniform(0, 50, records[name].shape)
    records["x"].flat[:1] = np.nan
    return records


def write_bag(path, messages, **overrides):
    """Write (topic, log time, records or text) `messages` in the format that `path`'s name denotes."""
    typesys = pytest.importorskip("rosbags.typesys")
    is_ros1 = path.stem == "ros1" or path.suffix == ".bag"
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if is_ros1 else typesys.Stores.LATEST)
    serialize, rows = store.serialize_ros1 if is_ros1 else store.serialize_cdr, []
    for index, (topic, log_time, value) in enumerate(messages):
        if isinstance(value, str):
            message = store.types[STRING](value)
        else:
            message = _create_message(store.types, value, log_time - 5, [index] * is_ros1, overrides)
        rows.append((topic, message.__msgtype__, log_time, bytes(serialize(message, message.__msgtype__))))
    if path.suffix == ".mcap":
        _write_mcap(path, rows, "ros1" if is_ros1 else "cdr")
        return path
    with _create_rosbags_writer(path) as writer:
        keys = dict.fromkeys(row[:2] for row in rows)
        connections = {key: writer.add_connection(*key, typestore=store) for key in keys}
        for topic, message_type, log_time, data in rows:
            writer.write(connections[topic, message_type], log_time, data)
    return path


def _create_message(types, records, stamp, sequence, overrides):
    time = types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
    fields = [
        types["sensor_msgs/msg/PointField"](
            name, offset, _DATATYPES[dtype.base.str[1:]], sum(dtype.shape) or 1
        )
        for name, (dtype, offset) in records.dtype.fields.items()
    ]
    values = {
        "header": types["std_msgs/msg/Header"](*sequence, time, "lidar_top"),
        "height": records.shape[0],
        "width": records.shape[1],
        "fields": fields,
        "is_bigendian": records.dtype["x"].byteorder == ">",
        "point_step": records.itemsize,
        "row_step": records.itemsize * records.shape[1],
        "data": records.reshape(-1).view("u1"),
        "is_dense": False,
    }
    return types[POINT_CLOUD2](**values | overrides)


def _create_rosbags_writer(path):
    from rosbags import rosbag1, rosbag2

    if path.suffix == ".bag":
        return rosbag1.Writer(path)
    plugin = rosbag2.StoragePlugin.MCAP if path.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
    if path.name == "zstd":
        writer.set_compression(rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD)
    return writer


def _write_mcap(path, rows, encoding):
    from mcap.writer import IndexType, Writer

    options = {}
    if path.stem == "unindexed":
        options = dict.fromkeys(["use_statistics", "use_chunking", "use_summary_offsets"], False)
        options |= {"index_types": IndexType.NONE, "repeat_channels": False, "repeat_schemas": False}
    with path.open("wb") as file:
        writer, channels = Writer(file, chunk_size=1024, **options), {}
        writer.start()
        for topic, message_type, log_time, data in rows:
            if topic not in channels:
                name = message_type.replace("/msg", "") if encoding == "ros1" else message_type
                channels[topic] = writer.register_channel(
                    topic, encoding, writer.register_schema(name, "", b"")
                )
            writer.add_message(channels[topic], log_time, data, log_time)
        if path.stem == "attached":
            writer.add_attachment(0, 0, "calibration.yaml", "text/yaml", b"height: 2")
        writer.finish()
