"""What the commands that process every file below a directory share."""

import shutil
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcc.archive.manifest import FileRecord, load_records
from pcc.archive.tree import FileTree
from pcc.cli.jobs import JobLimits, JobPool
from pcc.errors import PccError, prefix_errors
from pcc.utils.batch import raise_failures
from pcc.utils.paths import create_directory, write_atomically


@dataclass(frozen=True)
class FileTask:
    """One file of a directory command."""

    path: Path
    name: str  # `path` below the input directory, with forward slashes
    records: Sequence[FileRecord] = ()  # of its stream or copy
    is_copy: bool = False
    encoder_state: dict[str, str] | None = None  # None for a file whose own state is recorded

    @property
    def size(self) -> int:
        from pcc.io.ros.bags import measure_cloud_bytes

        with suppress(OSError, PccError):  # reading it reports the cause
            return measure_cloud_bytes(self.path)
        return 0


@dataclass(frozen=True)
class FileResult:
    summary: str
    tag: str = ""  # what the last line counts it as, such as "copied"
    encoder_state: dict[str, str] = field(default_factory=dict)


class BatchReport:
    """Prints a line for each file. An invalid file is listed at the end, and does not stop the others."""

    def __init__(self) -> None:
        self._tags: list[str] = []
        self._failures: dict[str, str] = {}

    def add_results(self, results: Iterable[tuple[FileTask, FileResult | PccError]]) -> dict[str, FileResult]:
        """Print `results` as they arrive, and return those with an encoder state, by name."""
        with_state = {}
        for task, result in results:
            if isinstance(result, PccError):
                self._failures[task.name] = str(result)
                continue
            print(f"{task.path}: {result.summary}", flush=True)
            self._tags.append(result.tag)
            if result.encoder_state:
                with_state[task.name] = result
        return with_state

    def finish(self, verb: str, tree: FileTree, skipped_paths: Iterable[Path], errors: Sequence[str]) -> None:
        """Print the last line, and raise a `PccError` that lists the failed files and `errors`, if any."""
        count, tag_counts = len(self._tags), Counter(sorted(filter(None, self._tags)))
        details = ", ".join(f"{tag_count} {tag}" for tag, tag_count in tag_counts.items())
        skipped = _describe_skipped_files(tree, skipped_paths)
        print(f"{count} file{'' if count == 1 else 's'} {verb}{f' ({details})' if details else ''}{skipped}")
        failures = [message for _, message in sorted(self._failures.items())]
        raise_failures(failures, count + len(failures), other_errors=[*tree.errors, *errors])


def list_archive_tasks(tree: FileTree) -> list[FileTask]:
    """Return a task for each stream in `tree`, and for each file in a manifest, even a missing one."""
    records = load_records(tree.root, tree.manifests)
    if not (names := sorted({*records, *map(tree.get_name, tree.list_streams())})):
        raise PccError("\n".join([f"{tree.root}: no .pcc files in this directory", *tree.errors]))
    return [
        FileTask(tree.root / name, name, records.get(name, []), name in records and records[name][-1].is_copy)
        for name in names
    ]


def find_label_file(tasks: Iterable[FileTask]) -> Path | None:
    """Return the first .label file of `tasks`. Such a file has one label for each row of a sweep."""
    return next((task.path for task in tasks if task.path.suffix == ".label"), None)


def create_job_pool(
    arguments: Namespace, create_handler: Callable[[], Callable[[Any], Any]], tasks: Sequence[FileTask]
) -> JobPool:
    """Return the pool for `tasks`. The jobs share one accelerator only if --jobs asks for that."""
    if arguments.writes_stdout:
        raise PccError(f"{arguments.input}: a directory cannot be written to standard output")
    job_count = arguments.jobs or (None if arguments.device == "cpu" else 1)
    return JobPool(create_handler, tasks, JobLimits(job_count, arguments.threads))


def copy_file(input_path: Path, output_path: Path) -> None:
    """Copy a file and its mode atomically, under the active overwrite rule."""
    with prefix_errors(input_path):
        if not input_path.is_file():
            raise PccError("it is a broken link or a special file, which cannot be copied")
        with input_path.open("rb") as source, write_atomically(output_path) as temporary_path:
            temporary_path.touch(0o600)
            with temporary_path.open("wb") as target:
                shutil.copyfileobj(source, target)
            shutil.copymode(input_path, temporary_path)


def copy_empty_directories(tree: FileTree, output_directory: Path) -> None:
    for directory in tree.empty_directories:
        create_directory(output_directory / tree.get_name(directory))


def _describe_skipped_files(tree: FileTree, paths: Iterable[Path]) -> str:
    """A user who deletes the input directory must know what the output lacks."""
    counts = Counter("hidden" if tree.is_hidden(path) else path.suffix or "other" for path in paths)
    if not counts:
        return ""
    details = ", ".join(f"{count} {file_type}" for file_type, count in counts.most_common())
    return f"; {counts.total()} {'was' if counts.total() == 1 else 'were'} skipped ({details})"
