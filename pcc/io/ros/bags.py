"""A bag as a directory of sweeps.

Message 12 of the topic /lidar/points in drive.bag has the path drive.bag/lidar/points/000012.pcd.
No such file exists, but `pcc.read` accepts the path and `find_files` lists it, so a sweep is used like any
other cloud. The suffix is that of the format to which a sweep's stream decodes.
"""

import hashlib
import os
import re
import threading
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import quote

from pcc.cloud import PointCloud
from pcc.errors import FormatError, PccError, prefix_errors
from pcc.io.ros.point_cloud2 import parse_point_cloud2
from pcc.io.ros.storage import Topic, open_storage
from pcc.utils.format_errors import translate_errors
from pcc.utils.paths import compute_file_sha256

BAG_SUFFIXES = (".bag", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ROS2_MANIFEST = "metadata.yaml"
_INVALID_BAG = "not a complete ROS bag or MCAP file"


class Bag:
    """An open bag, which threads may share. `open_bag` returns one."""

    def __init__(self, path: Path) -> None:
        with translate_errors(_INVALID_BAG):
            self._storage = open_storage(path)
        self.topics, self.has_attachments = self._storage.topics, self._storage.has_attachments
        sweep_topics = [topic for topic in self.topics if topic.has_sweeps]
        self.sweep_topics = {_get_topic_directory(topic): topic for topic in sweep_topics}  # by directory
        if len(self.sweep_topics) < len(sweep_topics):
            raise FormatError("two of its PointCloud2 topics have the same name")
        if not sweep_topics:
            listing = ", ".join(f"{topic.name} ({topic.message_type})" for topic in self.topics)[:300]
            raise FormatError(f"it has no PointCloud2 messages; its topics are: {listing or 'none'}")
        self._indices: dict[Topic, list[tuple[int, int]]] = {}  # each message's log time and size
        self._lock = threading.Lock()

    def list_sweeps(self) -> list[Path]:
        """Return the path of each sweep, relative to the bag."""
        return [
            directory / f"{index:0{max(6, len(str(topic.message_count)))}}.pcd"
            for directory, topic in sorted(self.sweep_topics.items())
            for index in range(topic.message_count)
        ]

    def read_message(self, sweep_path: Path) -> tuple[bytes, Topic, int]:
        """Return the data, topic and log time of the sweep at `sweep_path`, which is relative to the bag."""
        topic, index = self._find_message(sweep_path)
        entries = self._indices[topic]
        log_time = entries[index][0]
        duplicate_count = sum(
            1 for _ in takewhile(lambda i: entries[i][0] == log_time, reversed(range(index)))
        )
        with self._lock, translate_errors(_INVALID_BAG):
            messages = self._storage.iterate_messages(topic, log_time, log_time + 1)
            return bytes(next(islice(messages, duplicate_count, None))[1]), topic, log_time

    def measure_message_bytes(self, sweep_path: Path) -> int:
        """Return the size of the sweep at `sweep_path`, which is relative to the bag."""
        topic, index = self._find_message(sweep_path)
        return self._indices[topic][index][1]

    def _find_message(self, sweep_path: Path) -> tuple[Topic, int]:
        """Return a sweep's topic and number, and index the topic. Bags are indexed only by time."""
        topic, match = self.sweep_topics.get(sweep_path.parent), re.fullmatch(r"(\d+)\.pcd", sweep_path.name)
        if not (topic and match and (index := int(match[1])) < topic.message_count):
            raise FormatError(f"the bag has no such sweep; its first is {self.list_sweeps()[0]}")
        with self._lock, translate_errors(_INVALID_BAG):
            if topic not in self._indices:
                self._indices[topic] = [
                    (time, len(data)) for time, data in self._storage.iterate_messages(topic)
                ]
        if (count := len(self._indices[topic])) != topic.message_count:
            raise FormatError(f"{topic.name} has {count} messages, not {topic.message_count}")
        return topic, index


def is_bag(path: Path) -> bool:
    """Return whether `path` is a bag file or the directory of a ROS 2 bag."""
    if path.is_dir():
        manifest = path / _ROS2_MANIFEST
        return manifest.is_file() and b"rosbag2_bagfile_information" in manifest.read_bytes()
    return path.name.lower().endswith(BAG_SUFFIXES) and path.is_file()


def find_bag(path: Path) -> Path | None:
    """Return the bag that holds the sweep at `path`, or None if `path` is an ordinary path."""
    if path.exists():
        return None
    parent = next((parent for parent in path.parents if parent.exists()), None)
    return parent if parent and is_bag(parent) else None


def get_stored_path(path: Path) -> Path:
    """Return the file system entry that stores the cloud at `path`: its bag, or else `path` itself."""
    return find_bag(path) or path


def open_bag(path: Path) -> Bag:
    """Return the bag at `path`. Recently used bags stay open, since reading an index is slow."""
    with prefix_errors(path):
        status = (path / _ROS2_MANIFEST if path.is_dir() else path).stat()
        if not status.st_size:
            raise FormatError("the file is empty")
        return _open_cached_bag(path.absolute(), status.st_size, status.st_mtime_ns, os.getpid())


@lru_cache(maxsize=8)
def _open_cached_bag(path: Path, *_cache_key: int) -> Bag:
    """The key has the process ID, because a forked process would share the file's offset."""
    return Bag(path)


def expand_bags(paths: Iterable[Path]) -> list[Path]:
    """Replace each bag in `paths` by its sweeps. An invalid bag stays, and reading it reports why."""
    expanded = []
    for path in dict.fromkeys(map(_get_whole_bag, paths)):
        try:
            expanded += [path / sweep for sweep in open_bag(path).list_sweeps()] if is_bag(path) else [path]
        except PccError:
            expanded.append(path)
    return expanded


def read_sweep(bag_path: Path, path: Path) -> PointCloud:
    """Read the sweep at `path`, which is below `bag_path`."""
    return parse_point_cloud2(*open_bag(bag_path).read_message(path.relative_to(bag_path)))


def compute_cloud_sha256(path: Path) -> str:
    """Return the SHA-256 digest of a file, or of the message of a sweep in a bag."""
    if (bag_path := find_bag(path)) is None:
        return compute_file_sha256(path)
    with prefix_errors(path):
        return hashlib.sha256(open_bag(bag_path).read_message(path.relative_to(bag_path))[0]).hexdigest()


def measure_cloud_bytes(path: Path) -> int:
    """Return the size of a file, or of the message of a sweep in a bag."""
    if (bag_path := find_bag(path)) is None:
        return path.stat().st_size
    return open_bag(bag_path).measure_message_bytes(path.relative_to(bag_path))


def replace_bag_files(file_paths: Iterable[Path], cloud_paths: Iterable[Path]) -> list[Path]:
    """Return `file_paths` with the sweeps among `cloud_paths` in place of the files that store them."""
    sweeps = [
        path for path in cloud_paths if find_bag(path) or path.is_dir()
    ]  # a directory is an invalid bag
    bag_paths = set(map(get_stored_path, sweeps))
    other_paths = [
        path
        for path in file_paths
        if (path.parent if path.name == _ROS2_MANIFEST else _get_whole_bag(path)) not in bag_paths
    ]
    return sorted([*other_paths, *sweeps])


def _get_whole_bag(path: Path) -> Path:
    """The files of a ROS 2 bag are read through its manifest, which gives their order and compression."""
    is_in_bag = path.name.lower().endswith(BAG_SUFFIXES) and is_bag(path.parent)
    return (
        path.parent
        if is_in_bag and os.fsencode(path.name) in (path.parent / _ROS2_MANIFEST).read_bytes()
        else path
    )


def _get_topic_directory(topic: Topic) -> Path:
    """Percent-encoding keeps a topic such as `../a` below the output directory."""
    return Path(*(quote(part, safe="").replace(".", "%2E") for part in topic.name.split("/") if part))
