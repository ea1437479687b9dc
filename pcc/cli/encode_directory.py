"""`pcc encode` on a directory: in parallel, resumable, and with a manifest."""

import hashlib
import json
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

import pcc
from pcc.archive.manifest import FileRecord, append_record, find_matching_record, open_journal
from pcc.archive.tree import STREAM_SUFFIX, FileTree, scan_tree
from pcc.cli import options
from pcc.cli.bags import apply_topic_drops
from pcc.cli.batch import (
    BatchReport,
    FileResult,
    FileTask,
    copy_empty_directories,
    copy_file,
    create_job_pool,
    find_label_file,
)
from pcc.cli.encode_file import (
    check_existing_step,
    check_output,
    create_encoder_config,
    find_non_point_reason,
    write_stream,
)
from pcc.errors import FormatError, PccError
from pcc.io.ros.bags import compute_cloud_sha256, find_bag, open_bag, replace_bag_files
from pcc.pipeline.analysis import NON_FINITE
from pcc.utils.paths import create_directory, protect_outputs, remove_output

_MAX_SWEEP_BYTES = 32 << 20  # the rest of a directory does not wait for the calibration of a larger file


def encode_directory(arguments: Namespace) -> None:
    """Encode the clouds below `arguments.input`, except those whose streams are up to date."""
    tree = scan_tree(arguments.input, arguments.output)
    tasks, skipped_paths = _list_tasks(arguments, tree)
    report, is_new = BatchReport(), not arguments.output.exists()
    with create_job_pool(arguments, partial(_DirectoryEncoder, arguments), tasks) as pool:
        _require_valid_labels(create_encoder_config(arguments), tasks)
        create_directory(arguments.output)
        with open_journal(arguments.output, forget_missing=arguments.force) as records:
            tasks = [
                replace(task, records=records.get(task.name, []) + records.get(task.name + STREAM_SUFFIX, []))
                for task in tasks
            ]
            # Each file starts from the state of the first file of its group, never from that of the previous
            # one, so that its bytes depend neither on the number of jobs nor on where a run was interrupted.
            first_tasks = {_get_group(task): task for task in reversed(tasks) if not task.is_copy}
            seeds = {group: task for group, task in first_tasks.items() if task.size <= _MAX_SWEEP_BYTES}
            results = report.add_results(pool.run_tasks([*reversed(seeds.values())]))
            states = {
                group: results[task.name].encoder_state
                for group, task in seeds.items()
                if task.name in results
            }
            remaining_tasks = [
                replace(task, encoder_state=states.get(_get_group(task), {}))
                for task in tasks
                if task is not seeds.get(_get_group(task))
            ]
            report.add_results(pool.run_tasks(remaining_tasks))
            if arguments.copy_other_files:
                copy_empty_directories(tree, arguments.output)
    if is_new:
        with suppress(OSError):  # it is empty only if every file failed
            arguments.output.rmdir()
    report.finish("done", tree, skipped_paths, [])


def _get_group(task: FileTask) -> tuple[PurePosixPath, str]:
    """The files of one type in one directory probably come from one sensor."""
    return (path := PurePosixPath(task.name)).parent, path.suffix


def _list_tasks(arguments: Namespace, tree: FileTree) -> tuple[list[FileTask], list[Path]]:
    """Return a task for each file that is stored, and the other files."""
    from pcc.io import find_clouds

    is_in_place = arguments.output.resolve() == arguments.input.resolve()
    if is_in_place and arguments.copy_other_files:
        raise PccError(f"{arguments.output}: with --copy-other-files, the output must not be the input")
    cloud_paths = set(apply_topic_drops(arguments, find_clouds(arguments.input)))
    tasks, skipped_paths = [], []
    for path in replace_bag_files(tree.files, cloud_paths):
        if path in cloud_paths or arguments.copy_other_files:
            tasks.append(FileTask(path, tree.get_name(path), is_copy=path not in cloud_paths))
        elif not (is_in_place and path.suffix == STREAM_SUFFIX):
            skipped_paths.append(path)
    output_counts = Counter(task.name + ("" if task.is_copy else STREAM_SUFFIX) for task in tasks)
    if name := next((name for name, count in output_counts.items() if count > 1), None):
        raise PccError(f"{tree.root / name}: its copy would have the name of another file's stream; move it")
    return tasks, skipped_paths


def _require_valid_labels(config: Any, tasks: list[FileTask]) -> None:
    if (path := find_label_file(tasks)) is None:
        return
    if NON_FINITE in config.drop:
        raise PccError(
            f"{path}: it has a label for every point, and --drop {NON_FINITE} omits points; "
            f"remove {NON_FINITE} from --drop"
        )
    if not config.keeps_row_order:
        raise PccError(
            f"{path}: its labels follow the order of points, which these options do not keep; "
            "use --max-error for lossy coding that keeps it"
        )


class _DirectoryEncoder:
    """Stores one file at a time. Each process has its own."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments, self._config = arguments, create_encoder_config(arguments)
        self._version = version("pcc-lightning")
        model = self._config.loaded_model
        settings = pcc.EncoderConfig.select_settings(vars(arguments)) | {
            "options": dict(arguments.option),
            "columns": arguments.columns,
            "weights": model and model.fingerprint.hex(),
        }
        names = sorted(
            name for name, value in settings.items() if value and name not in ("threads", "device")
        )
        self._settings = json.loads(json.dumps({name: settings[name] for name in names}))

    def __call__(self, task: FileTask) -> FileResult:
        if task.path.is_dir():
            open_bag(task.path)  # only an invalid bag is listed as a directory
        if not (task.path.is_file() or find_bag(task.path)):
            raise PccError(f"{task.path}: it is a broken link or a special file")
        record = FileRecord(
            task.name, task.size, digest := compute_cloud_sha256(task.path), digest, is_copy=True
        )
        if current := self._find_current_record(task, digest):
            with protect_outputs(self._arguments.force):
                self._remove_stale_outputs(task, current)
            return FileResult("already up to date", "already up to date", current.encoder_state)
        with protect_outputs(self._arguments.force):
            create_directory((self._arguments.output / task.name).parent)
            record, result = (
                self._copy_file(task, record, "copied") if task.is_copy else self._encode_file(task, record)
            )
            if compute_cloud_sha256(task.path) != digest:
                raise PccError(f"{task.path}: it changed while it was being read")
            self._remove_stale_outputs(task, record)
            append_record(
                self._arguments.output, record
            )  # before the output appears, at the end of the block
        return result

    def _remove_stale_outputs(self, task: FileTask, current: FileRecord) -> None:
        """Delete the copy of a source that now has a stream, or the stream of one that is now copied."""
        for record in task.records:
            path = self._arguments.output / record.output
            if (
                record.source == current.source
                and record.is_copy != current.is_copy
                and find_matching_record([record], path)
                and path.resolve() != task.path.resolve()  # an archive that is encoded in place
            ):
                remove_output(path)

    def _find_current_record(self, task: FileTask, source_sha256: str) -> FileRecord | None:
        """Return the record of an intact output of this input and these settings, if there is one."""
        for record in reversed(task.records):
            # Only --force replaces the streams of another release.
            is_current = record.pcc_version == self._version or not self._arguments.force
            if (
                (record.source, record.source_sha256) == (task.name, source_sha256)
                and (
                    self._arguments.copy_other_files
                    if record.is_copy
                    else is_current and record.settings == self._settings
                )
                and find_matching_record([record], self._arguments.output / record.output)
            ):
                return record
        return None

    def _copy_file(self, task: FileTask, record: FileRecord, summary: str) -> tuple[FileRecord, FileResult]:
        options.require_distinct_files(task.path, output_path := self._arguments.output / task.name)
        copy_file(task.path, output_path)
        return record, FileResult(summary, "copied")

    def _encode_file(self, task: FileTask, record: FileRecord) -> tuple[FileRecord, FileResult]:
        arguments, config = self._arguments, self._config
        check_output(
            task.path, output_path := arguments.output / (task.name + STREAM_SUFFIX), arguments.force
        )
        try:
            cloud = pcc.read(task.path, arguments.columns)
            if arguments.copy_other_files and not config.geometry_only and {*cloud.unread} - {*config.drop}:
                raise FormatError(f"a stream cannot store its {', '.join(cloud.unread)}")
        except FormatError as error:
            if not arguments.copy_other_files or output_path.exists() or find_bag(task.path):
                raise
            return self._copy_file(task, record, f"copied, since {str(error).removeprefix(f'{task.path}: ')}")
        if reason := config.is_lossy and find_non_point_reason(arguments, task.path, cloud):
            config = pcc.EncoderConfig()
        else:
            check_existing_step(arguments, output_path)
        encoder = pcc.Encoder(config)
        encoder.import_state(task.encoder_state or {})
        data = write_stream(arguments, task.path, output_path, cloud, encoder)
        record = replace(
            record,
            sha256=hashlib.sha256(data).hexdigest(),
            is_copy=False,
            settings=self._settings,
            ignores_settings=bool(reason),
            encoder_state=encoder.export_state() if task.encoder_state is None else {},
            pcc_version=self._version,
            dropped_topics=arguments.dropped_topics,
        )
        summary = f"{len(cloud)} points, {record.source_size} to {len(data)} bytes"
        summary += f"; coded losslessly, since {reason}" if reason else ""
        return record, FileResult(summary, encoder_state=record.encoder_state)
