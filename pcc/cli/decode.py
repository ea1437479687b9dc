"""`pcc decode`."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import pcc
from pcc.cli import options
from pcc.cli.stdio import create_input_parser, create_output_parser
from pcc.errors import PccError, prefix_errors
from pcc.utils.paths import create_directory, protect_outputs

_SINGLE_PRECISION_SUFFIXES = (".bin", ".pcd")  # their readers expect float32


def add_command(commands: Any) -> None:
    parser = options.add_parser(commands, "decode", "decompress a stream, or a directory of them", run_decode)
    add = parser.add_argument
    add("input", type=create_input_parser("pcc"), help="a .pcc file, a directory, or - for standard input")
    add("output", type=create_output_parser(), help="a cloud, a directory, or - for standard output")
    add("--model", help="the weights file, if the stream's model is not a built-in pretrained one")
    add("--bounds", metavar="XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX", help="decode only the points in this box")
    add("--attributes", metavar="NAME,...", help="decode only these attributes")
    options.add_jobs_option(parser)
    options.add_geometry_only_option(parser)
    options.add_drop_option(parser)
    options.add_format_option(parser)
    options.add_force_option(parser)
    options.add_codec_options(parser)


def run_decode(arguments: Namespace) -> None:
    if arguments.input.is_dir():
        _decode_directory(arguments)
        return
    from pcc.utils.threads import limit_threads

    model = options.load_selected_model(arguments)
    with limit_threads(arguments.threads):
        cloud, drop = _decode_file(arguments, model, arguments.input, arguments.output)
    with protect_outputs(arguments.force):
        summary = _write_cloud(arguments.output, cloud, drop, arguments.force)
    print(summary)


def _decode_directory(arguments: Namespace) -> None:
    from pcc.archive.manifest import list_unfinished_runs
    from pcc.archive.tree import scan_tree
    from pcc.cli.batch import (
        BatchReport,
        copy_empty_directories,
        create_job_pool,
        find_label_file,
        list_archive_tasks,
    )

    options.load_selected_model(arguments)  # rejects an invalid model once, and not for each file
    tree, report = scan_tree(arguments.input, arguments.output), BatchReport()
    tasks = list_archive_tasks(tree)
    if arguments.bounds is not None and (label_path := find_label_file(tasks)):
        raise PccError(
            f"{label_path}: it has a label for every point, and --bounds omits points; "
            "decode without --bounds, or decode a subdirectory or a stream that has no .label files"
        )
    with create_job_pool(arguments, partial(_create_task_handler, arguments), tasks) as pool:
        report.add_results(pool.run_tasks(tasks))
    if any(task.is_copy for task in tasks):
        copy_empty_directories(tree, arguments.output)
    report.finish("done", tree, set(tree.files) - {task.path for task in tasks}, list_unfinished_runs(tree))


def _create_task_handler(arguments: Namespace) -> Callable[[Any], Any]:
    return partial(_restore_file, arguments, options.load_selected_model(arguments))


def _restore_file(arguments: Namespace, model: Any, task: Any) -> Any:
    from pcc.archive.manifest import require_matching_record
    from pcc.cli.batch import FileResult, copy_file

    if task.is_copy or not task.path.is_file():  # a stream has its own checksum
        require_matching_record(task.records, task.path)
    with protect_outputs(arguments.force):
        create_directory((mirrored_path := arguments.output / task.name).parent)
        if not task.is_copy:
            return FileResult(_decode_in_batch(arguments, model, task.path, mirrored_path))
        copy_file(task.path, mirrored_path)
    return FileResult("copied", "copied")


def _decode_in_batch(arguments: Namespace, model: Any, input_path: Path, mirrored_path: Path) -> str:
    from pcc.io import WRITERS, resolve_output_path

    output_path = original_path = mirrored_path.with_suffix("")
    if output_path.suffix.lower() not in WRITERS:
        output_path = mirrored_path.with_suffix(".ply")
    cloud, drop = _decode_file(arguments, model, input_path, output_path)
    if (output_path := resolve_output_path(output_path, cloud, drop)) == original_path:
        return _write_cloud(output_path, cloud, drop, arguments.force)
    if (other_stream := input_path.with_name(f"{output_path.name}.pcc")).exists():
        raise PccError(
            f"{input_path}: {other_stream} also decodes to {output_path}; decode this file separately"
        )
    return f"{_write_cloud(output_path, cloud, drop, arguments.force)}, as {output_path.name}"


def _decode_file(
    arguments: Namespace, model: Any, input_path: Path, output_path: Path
) -> tuple[Any, list[str]]:
    """Return the cloud for `output_path`, and the names that its writer may drop."""
    from pcc.io import require_writable

    options.require_distinct_files(input_path, output_path)
    require_writable(output_path)  # before the work, not after it
    with prefix_errors(input_path), input_path.open("rb") as input_file:
        file = input_file if input_file.seekable() else BytesIO(input_file.read())
        # The attributes of a stream with a sketch may be undecodable where its geometry is not.
        is_read_whole = arguments.geometry_only and not arguments.bounds
        has_sketch = is_read_whole and "voxel_sketch" in pcc.info(file.read())["parts"]
        file.seek(0)
        cloud = pcc.decode(
            file,
            model=model,
            bounds=arguments.bounds,
            attributes=arguments.attributes,
            geometry_only=has_sketch,
            options=dict(arguments.option),
            device=arguments.device,
        )
        if output_path.suffix.lower() in _SINGLE_PRECISION_SUFFIXES and cloud.xyz.dtype != "float32":
            file.seek(0)
            cloud = _restore_float32(cloud, file.read())
    return cloud, [*arguments.drop, *(cloud.attributes if arguments.geometry_only else ())]


def _write_cloud(output_path: Path, cloud: Any, drop: list[str], force: bool) -> str:
    is_unchanged = output_path.is_file() and not force  # a different file makes the write fail
    pcc.write(output_path, cloud, drop)
    return f"{len(cloud)} points{', already up to date' if is_unchanged else ''}"


def _restore_float32(cloud: Any, data: bytes) -> Any:
    """Convert multiples of a step back to the input's float32, if that moves no point by step / 100."""
    from pcc.bitstream.container import Stream

    stream = Stream.from_bytes(data)
    if stream.coordinate_type != "f4":
        return cloud
    xyz = cloud.xyz.astype("float32")
    step = min(tile.step for tile in stream.parse_tiles() or [stream])
    return replace(cloud, xyz=xyz) if abs(xyz - cloud.xyz).max(initial=0) < step / 100 else cloud
