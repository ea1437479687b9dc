"""The messages of a recording. The mcap package reads MCAP files, and rosbags reads the other formats."""

import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pcc.errors import require_extra


@dataclass(frozen=True)
class Topic:
    """A topic's message type, its encoding ("ros1", "cdr" or another of MCAP's) and its message count."""

    name: str
    message_type: str
    encoding: str
    message_count: int

    @property
    def has_sweeps(self) -> bool:
        is_point_cloud = self.message_type.replace("/msg/", "/") == "sensor_msgs/PointCloud2"
        return is_point_cloud and self.encoding in ("ros1", "cdr")


class Storage(Protocol):
    """An open recording. It closes its files when it is garbage collected."""

    topics: list[Topic]  # those that have messages
    has_attachments: bool

    def iterate_messages(
        self, topic: Topic, start: int | None = None, stop: int | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """Yield the log time in nanoseconds and the data of each message in [`start`, `stop`), in order."""


def open_storage(path: Path) -> Storage:
    """Open a .bag, .db3 or .mcap file, or the directory of a ROS 2 bag."""
    with require_extra("ros"):
        return _McapStorage(path) if path.suffix.lower() == ".mcap" and path.is_file() else _BagStorage(path)


class _BagStorage:
    def __init__(self, path: Path) -> None:
        from rosbags import rosbag1, rosbag2

        is_ros1 = path.suffix.lower() == ".bag" and path.is_file()
        self._reader: Any = rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(path)
        self._reader.open()
        weakref.finalize(self, self._reader.close)
        counts = Counter[tuple[str, str]]()
        for connection in self._reader.connections:
            counts[connection.topic, connection.msgtype] += connection.msgcount
        self.topics = [
            Topic(*key, "ros1" if is_ros1 else "cdr", count) for key, count in counts.items() if count
        ]
        self.has_attachments = any(_McapStorage(part).has_attachments for part in path.glob("*.mcap"))

    def iterate_messages(
        self, topic: Topic, start: int | None = None, stop: int | None = None
    ) -> Iterator[tuple[int, bytes]]:
        key = topic.name, topic.message_type
        connections = [item for item in self._reader.connections if (item.topic, item.msgtype) == key]
        for _, log_time, data in self._reader.messages(connections, start, stop):
            yield log_time, data


class _McapStorage:
    def __init__(self, path: Path) -> None:
        from mcap.reader import SeekingReader
        from mcap.writer import MCAP0_MAGIC

        file = path.open("rb")
        weakref.finalize(self, file.close)
        file.seek(max(path.stat().st_size - len(MCAP0_MAGIC), 0))
        if file.read() != MCAP0_MAGIC:
            raise ValueError("it has no MCAP footer; `mcap recover` repairs an interrupted recording")
        file.seek(0)
        self._reader = SeekingReader(file, validate_crcs=True)
        summary, counts = self._reader.get_summary(), Counter[tuple[str, str, str]]()
        if summary and summary.channels and summary.statistics and summary.statistics.channel_message_counts:
            for channel_id, count in summary.statistics.channel_message_counts.items():
                channel = summary.channels[channel_id]
                counts[_get_topic_key(summary.schemas.get(channel.schema_id), channel)] += count
        else:  # the summary is optional
            messages = self._reader.iter_messages(log_time_order=False)
            counts.update(_get_topic_key(schema, channel) for schema, channel, _ in messages)
        self.topics = [Topic(*key, count) for key, count in counts.items() if count]
        self.has_attachments = any(self._reader.iter_attachments()) or any(
            record.name != "rosbag2"
            for record in self._reader.iter_metadata()  # that one only lists the topics
        )

    def iterate_messages(
        self, topic: Topic, start: int | None = None, stop: int | None = None
    ) -> Iterator[tuple[int, bytes]]:
        for schema, channel, message in self._reader.iter_messages(
            [topic.name], starting_at=start, ending_before=stop
        ):
            if _get_topic_key(schema, channel) == (topic.name, topic.message_type, topic.encoding):
                yield message.log_time, message.data


def _get_topic_key(schema: Any, channel: Any) -> tuple[str, str, str]:
    return channel.topic, schema.name if schema else "", channel.message_encoding
