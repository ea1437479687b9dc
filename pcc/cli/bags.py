"""The topics of the ROS bags among the inputs of `pcc encode`."""

import shlex
from argparse import Namespace
from pathlib import Path

from pcc.errors import PccError

OTHER_TOPICS, ATTACHMENTS = "other_topics", "attachments"


def apply_topic_drops(arguments: Namespace, input_paths: list[Path]) -> list[Path]:
    """Check that `--drop` allows the loss of whatever the bags hold besides sweeps, before any is encoded.

    Args:
        arguments: The parsed options. The names that refer to bags are removed from `drop`, and
            `dropped_topics` is set to those of PointCloud2 topics.
        input_paths: Files and sweeps, as `find_clouds` returns them.

    Returns:
        `input_paths`, without the sweeps of the PointCloud2 topics that `drop` names, or of the bags
        that `--copy-other-files` copies.
    """
    from pcc.io.ros.bags import find_bag, open_bag

    sweep_directories = {path.parent for path in input_paths if not path.exists()}
    bag_paths = sorted({bag_path for path in sweep_directories if (bag_path := find_bag(path))})
    drop, bag_names, dropped_directories = set(arguments.drop), {OTHER_TOPICS, ATTACHMENTS}, set()
    sweep_topic_names = set()
    for bag_path in bag_paths:
        bag = open_bag(bag_path)
        bag_names |= {topic.name for topic in bag.topics}
        sweep_topic_names |= {topic.name for topic in bag.sweep_topics.values()}
        dropped_directories |= {
            bag_path / path for path, topic in bag.sweep_topics.items() if topic.name in drop
        }
        topic_names = sorted({topic.name for topic in bag.topics if not topic.has_sweeps} - drop)
        losses = {OTHER_TOPICS: f"the topics {', '.join(topic_names)}"} if topic_names else {}
        losses |= {ATTACHMENTS: "MCAP attachments and metadata records"} if bag.has_attachments else {}
        losses = {name: description for name, description in losses.items() if name not in drop}
        if (
            losses
            and arguments.copy_other_files
            and not arguments.geometry_only
            and bag_path != arguments.input
        ):
            dropped_directories |= {bag_path / path for path in bag.sweep_topics}  # the whole bag is copied
        elif losses and not arguments.geometry_only:
            raise PccError(
                f"{bag_path}: streams hold only PointCloud2 messages, and cannot store "
                f"{', or '.join(losses.values())}; pass --drop {shlex.quote(','.join(losses))}"
            )
    arguments.dropped_topics = sorted(drop & sweep_topic_names)
    if bag_paths:
        arguments.drop = [name for name in arguments.drop if name not in bag_names]
    selected_paths = [path for path in input_paths if path.parent not in dropped_directories]
    if input_paths and not (selected_paths or arguments.copy_other_files):
        raise PccError(
            f"{arguments.input}: --drop names every PointCloud2 topic, so there is nothing to encode"
        )
    return selected_paths


def is_dropped_sweep(path: Path, dropped_topics: set[str]) -> bool:
    """Return whether `path` is a sweep of a bag's topic whose name is in `dropped_topics`."""
    from pcc.io.ros.bags import find_bag, open_bag

    if not dropped_topics or (bag_path := find_bag(path)) is None:
        return False
    return open_bag(bag_path).sweep_topics[path.parent.relative_to(bag_path)].name in dropped_topics


def select_encoded_clouds(cloud_paths: list[Path], root: Path, stored_names: set[str]) -> list[Path]:
    """Return the clouds that an archive must hold: all but the sweeps of copied bags.

    Args:
        cloud_paths: The files and sweeps below `root`, as `find_clouds` returns them.
        root: The directory or bag that was encoded.
        stored_names: The paths below `root` of the archive's sources.
    """
    from pcc.io.ros.bags import BAG_SUFFIXES, find_bag

    copies = {root / name for name in stored_names if name.lower().endswith(BAG_SUFFIXES)}
    copied_bags = copies | {path.parent for path in copies}
    return [path for path in cloud_paths if find_bag(path) not in copied_bags]
