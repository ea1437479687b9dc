"""`pcc verify`."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pcc
from pcc.cli import options
from pcc.cli.bags import is_dropped_sweep, select_encoded_clouds
from pcc.cli.encode_file import create_encoder_config
from pcc.cli.stdio import create_input_parser
from pcc.errors import PccError, prefix_errors


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "verify", "decode a stream or a directory, and compare it with the original", run_verify
    )
    add = parser.add_argument
    add("input", type=create_input_parser("pcc"), help="a .pcc file, a directory, or - for standard input")
    add("original", nargs="?", type=create_input_parser(), help="the file or directory that was encoded")
    options.add_jobs_option(parser)
    options.add_format_option(parser)
    options.add_encoder_options(
        parser.add_argument_group(
            "options of `pcc encode`",
            "To compare a lossy stream that has no manifest, repeat the options that encoded it.",
        )
    )


def run_verify(arguments: Namespace) -> None:
    from pcc.archive.manifest import load_records, require_matching_record
    from pcc.io.ros.bags import get_stored_path, is_bag
    from pcc.utils.threads import limit_threads

    stream_path, original_path = arguments.input, arguments.original
    if original_path is not None:
        with prefix_errors(original_path):
            get_stored_path(original_path).stat()
            if (
                stream_path.exists()
                and (original_path.is_dir() or is_bag(original_path)) != stream_path.is_dir()
            ):
                raise PccError(f"it and {stream_path} must both be files, or both be directories")
    if stream_path.is_dir():
        _verify_directory(arguments)
        return
    record = require_matching_record(load_records(stream_path.parent).get(stream_path.name, []), stream_path)
    with limit_threads(arguments.threads):
        print(f"{stream_path}: {_Verifier(arguments).verify_file(stream_path, original_path, record)}")


def _verify_directory(arguments: Namespace) -> None:
    from pcc.archive.manifest import list_unfinished_runs
    from pcc.archive.tree import STREAM_SUFFIX, scan_tree
    from pcc.cli.batch import BatchReport, create_job_pool, list_archive_tasks
    from pcc.io import find_clouds
    from pcc.io.ros.bags import replace_bag_files

    create_encoder_config(arguments)  # rejects invalid options once, and not for each file
    tree = scan_tree(arguments.input)
    tasks, errors, report = list_archive_tasks(tree), list_unfinished_runs(tree), BatchReport()
    stored_names = {task.name for task in tasks}
    skipped_paths = [path for path in tree.files if tree.get_name(path) not in stored_names]
    if arguments.original is not None:
        errors += tree.errors
        tree = scan_tree(arguments.original, arguments.input)
        source_names = {name for task in tasks for name in (task.name, task.name.removesuffix(STREAM_SUFFIX))}
        cloud_paths = set(select_encoded_clouds(find_clouds(arguments.original), tree.root, source_names))
        source_paths = replace_bag_files(tree.files, cloud_paths)
        other_paths = [path for path in source_paths if tree.get_name(path) not in source_names]
        topics = {name for task in tasks for record in task.records for name in record.dropped_topics}
        cloud_paths = {path for path in cloud_paths if not is_dropped_sweep(path, topics)}
        errors += [f"{path}: its stream is missing" for path in other_paths if path in cloud_paths]
        skipped_paths = [path for path in other_paths if path not in cloud_paths]
    with create_job_pool(arguments, partial(_Verifier, arguments), tasks) as pool:
        report.add_results(pool.run_tasks(tasks))
    report.finish("verified", tree, skipped_paths, errors)


class _Verifier:
    """Verifies one file at a time. Each process has its own."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments, self._config = arguments, create_encoder_config(arguments)

    def __call__(self, task: Any) -> Any:
        from pcc.archive.manifest import require_matching_record
        from pcc.cli.batch import FileResult

        record = require_matching_record(task.records, task.path)
        source_name = task.name if task.is_copy else Path(task.name).with_suffix("")
        original_path = self._arguments.original and self._arguments.original / source_name
        return FileResult(
            self.verify_file(task.path, original_path, record), "" if record else "in no manifest"
        )

    def verify_file(self, path: Path, original_path: Path | None, record: Any) -> str:
        """Return a summary, or raise a `PccError` that says what is wrong.

        Args:
            path: A stream or a copied file.
            original_path: The file to compare it with, if any.
            record: The `FileRecord` that matches `path`, if a manifest has one.
        """
        from pcc.io.ros.bags import compute_cloud_sha256

        if record and original_path and compute_cloud_sha256(original_path) != record.source_sha256:
            raise PccError(f"{original_path}: it differs from the file that was stored as {path}")
        if record and record.is_copy:
            return "an intact copy"
        with prefix_errors(path):
            data = path.read_bytes()
            decoded = pcc.decode(data, model=self._config.loaded_model, device=self._arguments.device)
        if original_path is None:
            return f"{len(decoded)} points decoded"
        config = self._get_config(data, record)
        if difference := self._find_difference(data, decoded, original_path, config, record):
            hint = (
                ""
                if record or config.is_lossy
                else "; if it was encoded with lossy options, repeat them here"
            )
            raise PccError(f"{path}: it does not match {original_path}: {difference}{hint}")
        relation = "as its lossy options promise for" if config.is_lossy else "identical to"
        return f"{len(decoded)} points, {relation} {original_path}"

    def _get_config(self, data: bytes, record: Any) -> Any:
        """Return the settings that encoded the stream `data`, as far as they are known."""
        if record is None:
            return replace(self._config, max_error=self._config.max_error or pcc.info(data)["max_error"])
        if record.ignores_settings:
            return pcc.EncoderConfig()
        settings = pcc.EncoderConfig.select_settings(record.settings)
        if self._config.loaded_model and "model" in settings:
            settings["model"] = self._config.loaded_model
        return pcc.EncoderConfig(**settings)

    def _find_difference(
        self, data: bytes, decoded: Any, original_path: Path, config: Any, record: Any
    ) -> str | None:
        from pcc.archive.comparison import find_difference, has_same_metadata
        from pcc.pipeline.sweep.equivalence import is_equivalent_sweep

        original = pcc.read(
            original_path, record.settings.get("columns") if record else self._arguments.columns
        )
        with prefix_errors(original_path):
            if difference := find_difference(original, decoded, config):
                return difference
            if not (config.is_lossy or has_same_metadata(original_path, original, decoded)):
                return "the headers or metadata differ"
            # Merged points and lossy color have no exact reference, and there is no digest of the original.
            if record is None and (config.is_geometry_lossy or config.color_qp is not None):
                expected = pcc.Encoder(config).encode(original)
                if not is_equivalent_sweep(data, expected, original.xyz, config):
                    return "these options encode the original to a different stream"
        return None
