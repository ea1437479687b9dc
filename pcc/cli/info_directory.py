"""`pcc info` on a directory."""

from collections import Counter
from pathlib import Path
from typing import Any

import pcc
from pcc.archive.manifest import list_unfinished_runs
from pcc.archive.tree import scan_tree
from pcc.cli.batch import FileTask, list_archive_tasks
from pcc.errors import prefix_errors
from pcc.utils.batch import process_each


def describe_directory(directory: Path) -> dict[str, Any]:
    """Return the totals of the streams below `directory`, the `pcc.info` of each, and the `errors`."""
    tree, streams, copy_sizes = scan_tree(directory), dict[str, dict[str, Any]](), []

    def describe_file(task: FileTask) -> None:
        with prefix_errors(task.path):
            if task.is_copy:
                copy_sizes.append(task.path.stat().st_size)
            else:
                source_size = task.records[-1].source_size if task.records else None
                streams[task.name] = pcc.info(task.path.read_bytes()) | {"original_bytes": source_size}

    errors = [
        *process_each(list_archive_tasks(tree), describe_file),
        *tree.errors,
        *list_unfinished_runs(tree),
    ]
    point_count, size = (sum(item[key] for item in streams.values()) for key in ("points", "bytes"))
    source_sizes = [item["original_bytes"] for item in streams.values()]
    return {
        "stream_count": len(streams),
        "points": point_count,
        "bytes": size,
        "bpp": 8 * size / point_count if point_count else None,
        "original_bytes": None if None in source_sizes else sum(source_sizes),
        "copied_file_count": len(copy_sizes),
        "copied_bytes": sum(copy_sizes),
        "codecs": dict(Counter(item["codec"] for item in streams.values())),
        "parts": dict(sum((Counter(item["parts"]) for item in streams.values()), Counter[str]())),
        "streams": streams,
        "errors": errors,
    }
