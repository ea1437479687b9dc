"""The manifest of a directory encode, which docs/bitstream.md specifies.

A run appends a record to the journal before each output appears, and merges the journal into the manifest
when it ends. A record counts only if the output has its digest, so a run may be killed at any point.
"""

import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from pcc.archive.tree import JOURNAL_NAME, MANIFEST_NAME, STREAM_SUFFIX, FileTree, scan_tree
from pcc.errors import PccError, prefix_errors
from pcc.utils.paths import TEMPORARY_NAME_PATTERN, compute_file_sha256, write_atomically


@dataclass(frozen=True)
class FileRecord:
    """How one file was stored."""

    source: str  # the path below the input directory, with forward slashes
    source_size: int
    source_sha256: str
    sha256: str  # of the output
    is_copy: bool = False
    settings: dict[str, Any] = field(default_factory=dict)  # the command's options that affect a stream
    ignores_settings: bool = False  # the file holds no points, so lossy settings were not applied
    encoder_state: dict[str, str] = field(default_factory=dict)  # that the rest of its directory starts from
    pcc_version: str = ""
    dropped_topics: list[str] = field(default_factory=list)  # the PointCloud2 topics that --drop named

    @property
    def output(self) -> str:
        """The path below the output directory."""
        return self.source if self.is_copy else self.source + STREAM_SUFFIX

    def to_line(self) -> str:
        return json.dumps(
            {key: value for key, value in asdict(self).items() if value or key == "source_size"}
        )

    @classmethod
    def from_line(cls, line: bytes) -> "FileRecord":
        """Parse a record, ignoring unknown keys. Raise ValueError or TypeError if it is invalid."""
        values, names = dict(json.loads(line)), {member.name for member in fields(cls)}
        record = cls(**{key: value for key, value in values.items() if key in names})
        path = Path(record.source)
        if path.anchor or ".." in path.parts or not path.name or "\0" in record.source:
            raise ValueError(f"{record.source!r} is not a path below the directory")
        return replace(
            record,
            source_size=int(record.source_size),
            settings=dict(record.settings),
            encoder_state=dict(record.encoder_state),
            dropped_topics=[*map(str, record.dropped_topics)],
        )


type Records = dict[str, list[FileRecord]]  # by output path; the last record of a list is the newest


def load_records(directory: Path, nested_manifests: Iterable[Path] = ()) -> Records:
    """Return the records of the files below `directory`, with paths relative to it.

    Args:
        directory: An archive, or a directory inside one.
        nested_manifests: Manifests and journals below `directory`, as `scan_tree` lists them.
    """
    real_directory, records = directory.resolve(), defaultdict(list)
    for ancestor in [*reversed(real_directory.parents), real_directory]:
        prefix = "".join(f"{part}/" for part in real_directory.relative_to(ancestor).parts)
        for record in _read_own_records(ancestor):
            if record.source.startswith(prefix):
                record = replace(record, source=record.source.removeprefix(prefix))
                records[record.output].append(record)
    for subdirectory in sorted({path.parent for path in nested_manifests} - {directory}):
        for record in _read_own_records(subdirectory):
            record = replace(record, source=(subdirectory.relative_to(directory) / record.source).as_posix())
            records[record.output].append(record)
    return dict(records)


def find_matching_record(records: Sequence[FileRecord], output_path: Path) -> FileRecord | None:
    """Return the newest of `records` that describes the current content of `output_path`."""
    if not (records and output_path.is_file()):
        return None
    digest = compute_file_sha256(output_path)
    return next((record for record in reversed(records) if record.sha256 == digest), None)


def require_matching_record(records: Sequence[FileRecord], output_path: Path) -> FileRecord | None:
    """Return the record of `output_path`, or None if `records` is empty. Reject a missing or changed file."""
    if records and not output_path.is_file():
        raise PccError(f"{output_path}: the file is missing, although the manifest lists it")
    if (record := find_matching_record(records, output_path)) is None and records:
        raise PccError(
            f"{output_path}: the file is corrupt or was replaced: its SHA-256 is not the manifest's"
        )
    return record


def list_unfinished_runs(tree: FileTree) -> list[str]:
    """Return an error message for each directory encode that has not finished writing to `tree`."""
    journals = [*(parent / JOURNAL_NAME for parent in tree.root.resolve().parents), *tree.manifests]
    return [
        f"{path.parent}: `pcc encode` has not finished this directory; run it again to resume"
        for path in journals
        if path.name == JOURNAL_NAME and path.is_file()
    ]


def append_record(directory: Path, record: FileRecord) -> None:
    """Add `record` to the journal in `directory`. Several processes may do so at once."""
    with prefix_errors(path := directory / JOURNAL_NAME), path.open("ab", buffering=0) as file:
        file.write(f"\n{record.to_line()}\n".encode())  # the first newline ends a line that a crash truncated


@contextmanager
def open_journal(directory: Path, forget_missing: bool) -> Iterator[Records]:
    """Lock the archive in `directory`, yield its records, and update its manifest if the block succeeds.

    Args:
        directory: The output directory, which exists.
        forget_missing: Whether to delete the records of outputs that no longer exist.
    """
    with _lock_directory(directory):
        records, journal_path = load_records(directory), directory / JOURNAL_NAME
        with prefix_errors(directory):
            if journal_path.exists():
                _remove_temporary_files(directory, records)
            journal_path.touch()
        yield records
        _write_manifest(directory, forget_missing)
        journal_path.unlink()


def _write_manifest(directory: Path, forget_missing: bool) -> None:
    candidates: Records = defaultdict(list)
    for record in _read_own_records(directory):
        candidates[record.output].append(record)
    lines = []
    for name, records in sorted(candidates.items()):
        current = find_matching_record(records, directory / name) if records[1:] else None
        if not forget_missing or (directory / name).exists():
            lines.append(f"{(current or records[-1]).to_line()}\n".encode())
    path, content = directory / MANIFEST_NAME, b"".join(lines)
    if content != (path.read_bytes() if path.exists() else b""):
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)


def _read_own_records(directory: Path) -> Iterator[FileRecord]:
    for path in filter(Path.is_file, (directory / MANIFEST_NAME, directory / JOURNAL_NAME)):
        with prefix_errors(path):
            lines = path.read_bytes().splitlines()
        for number, line in enumerate(lines, 1):
            try:
                yield FileRecord.from_line(line)
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                if line and path.name == MANIFEST_NAME:  # a killed run leaves a partial journal line
                    raise PccError(
                        f"{path}: line {number} is corrupt ({error}); delete the line or the manifest, "
                        "and run `pcc encode` again to rebuild it"
                    ) from error


def _remove_temporary_files(directory: Path, records: Records) -> None:
    """Delete the partial outputs that a killed run could not."""
    tree = scan_tree(directory)
    for path in tree.files:
        if re.fullmatch(TEMPORARY_NAME_PATTERN, path.name) and tree.get_name(path) not in records:
            path.unlink()


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Exclude a second run, which would delete this one's temporary files."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with prefix_errors(directory):
                stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            with suppress(OSError):  # some network file systems have no locks
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError as error:
                    raise PccError(f"{directory}: another `pcc encode` is writing to it") from error
        yield
