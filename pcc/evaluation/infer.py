"""`pcc infer`: evaluate one model on a file or a directory, and tabulate the results."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pcc.bitstream.container import MAGIC
from pcc.cloud import PointCloud
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.coder import ModelCoder
from pcc.errors import OutputExistsError, PccError, prefix_errors
from pcc.evaluation.evaluate import EvaluationResult, evaluate_codec, format_summary
from pcc.evaluation.render import render_error_image
from pcc.evaluation.results import SUITE_FILE, Row
from pcc.io import find_clouds, read, write
from pcc.io.headerless import require_point_data
from pcc.io.ros.bags import is_bag
from pcc.metrics import METRICS
from pcc.metrics.comparison import parse_metric_names
from pcc.pipeline.config import EncoderConfig
from pcc.utils.batch import process_each, raise_failures
from pcc.utils.csv_input import read_csv
from pcc.utils.paths import (
    check_output_prefix,
    create_directory,
    create_overwrite_error,
    protect_outputs,
    write_atomically,
)
from pcc.utils.tables import write_csv

log = logging.getLogger(__name__)

_RUN_SETTINGS = ("model", "threads", "device", "reorder")  # the caller applies these, and order is not coded
INFER_SETTINGS = (  # the config keys that `run_inference` takes
    *(name for name in EncoderConfig.list_settings() if name not in _RUN_SETTINGS),
    *("decode_options", "columns", "peak", "metrics", "save_decoded", "save_pictures"),
)
_TIMING_COLUMNS = ("encode_s", "decode_s")


def run_inference(
    model: CodecCheckpoint | None,
    input_path: Path,
    output_directory: Path,
    *,
    columns: Any = None,
    metrics: Sequence[str] = METRICS,
    peak: float | None = None,
    save_decoded: bool = False,
    save_pictures: bool = False,
    force: bool = False,
    **codec_settings: Any,
) -> list[Row]:
    """Write a .pcc file for each cloud, and results.csv. An invalid file does not stop the others.

    Args:
        model: The codec, or None for the default.
        input_path: A cloud, or a directory of clouds.
        output_directory: Receives the outputs. Without `force`, its results may be repeated and
            extended, but never changed.
        columns: The column names of files that have none.
        metrics: The metrics to compute in addition to D1 and D2.
        peak: The PSNR peak. None derives it from each cloud.
        save_decoded: Also write each reconstruction as PLY.
        save_pictures: Also write an error image of each reconstruction.
        force: Whether different results in `output_directory` may be replaced.
        **codec_settings: The fields of `EncoderConfig`, and `decode_options`.

    Returns:
        The row of each cloud.
    """
    if (output_directory / SUITE_FILE).exists():  # with `force` too: its report would describe other results
        raise PccError(f"{output_directory}: it holds the results of `pcc bench`; choose another output_dir")
    names, table_path = find_named_clouds(input_path, output_directory), output_directory / "results.csv"
    rows = {} if force else _read_earlier_rows(table_path, names.values())
    measured_rows, metrics = [], parse_metric_names(metrics or ())
    if codec_settings.get("geometry_only") is None and (not model or model.codec.supports_whole_clouds):
        codec_settings["geometry_only"] = False
    coder = ModelCoder(model, **codec_settings)
    stream_paths = {name: output_directory / f"{name}.pcc" for name in names.values()}
    for stream_path in stream_paths.values():
        check_output_prefix(stream_path, MAGIC, force)

    def process_cloud(path: Path) -> None:
        name = names[path]
        with prefix_errors(path):
            cloud = _read_cloud(path, name, columns, coder.config.geometry_only)
            result = evaluate_codec(name, cloud, coder, peak=peak, metrics=metrics)
        row = result.to_row()
        if name in rows and not _is_same_result(rows[name], row):
            raise create_overwrite_error(table_path, f"has a different result for {name}")
        with protect_outputs(force):
            _write_outputs(output_directory / name, result, save_decoded, save_pictures)
        log.info("%s", format_summary(row))
        measured_rows.append(row)
        if name not in rows:
            rows[name] = row
            write_csv(table_path, [rows[cloud_name] for cloud_name in names.values() if cloud_name in rows])

    # Clouds with earlier results go first, so that other settings are rejected before any file is written.
    existing_names = {name for name, path in stream_paths.items() if name in rows or path.exists()}
    paths = sorted(names, key=lambda path: names[path] not in existing_names)
    raise_failures(process_each(paths, process_cloud, fatal=(OutputExistsError,)), len(paths))
    return measured_rows


def _read_cloud(path: Path, name: str, columns: Any, geometry_only: bool) -> PointCloud:
    cloud = read(path, columns)
    require_point_data(path, cloud, has_column_names=bool(columns))
    omitted = cloud.non_geometry_names if geometry_only else list(cloud.unread)
    if non_finite_count := len(cloud) - len(cloud := cloud.select_finite()):
        omitted.append(f"{non_finite_count} points that are not finite")
    if omitted:
        log.info("%s: the stream leaves out %s", name, ", ".join(omitted))
    return cloud


def _write_outputs(stem: Path, result: EvaluationResult, save_decoded: bool, save_pictures: bool) -> None:
    create_directory(stem.parent)
    with write_atomically(f"{stem}.pcc") as temporary_path:
        temporary_path.write_bytes(result.stream)
    if save_decoded:
        write(f"{stem}.decoded.ply", result.decoded)
    if save_pictures:
        with write_atomically(f"{stem}.png") as temporary_path:
            render_error_image(result.comparison, result.grid_step).save(temporary_path)


def _read_earlier_rows(table_path: Path, cloud_names: Collection[str]) -> dict[str, dict[str, Any]]:
    """The rows of an earlier run by cloud name. Any other table is rejected."""
    if not table_path.exists():
        return {}
    try:
        rows = read_csv(table_path, ["cloud", "codec", "rate", "bytes", *_TIMING_COLUMNS])
    except PccError as error:
        raise create_overwrite_error(table_path, "is not from `pcc infer`") from error
    rows_by_cloud = {row["cloud"]: row for row in rows}
    if other_names := rows_by_cloud.keys() - set(cloud_names):
        raise create_overwrite_error(table_path, f"has results for other clouds, such as {min(other_names)}")
    if len(rows_by_cloud) < len(rows):
        raise create_overwrite_error(table_path, "has several results for one cloud")
    return rows_by_cloud


def _is_same_result(earlier_row: dict[str, str], row: dict[str, Any]) -> bool:
    """Timings are ignored, and so are rounding differences between machines."""
    for column in (earlier_row.keys() | row.keys()) - set(_TIMING_COLUMNS):
        text, value = earlier_row.get(column, ""), row.get(column)
        if text != ("" if value is None else str(value)):
            try:
                if not math.isclose(float(text), value, rel_tol=1e-6):  # type: ignore[arg-type]
                    return False
            except (TypeError, ValueError):
                return False
    return True


def find_named_clouds(input_path: Path, output_directory: Path) -> dict[Path, str]:
    """Name each cloud by its relative path, with the suffix only where two names would collide.

    Args:
        input_path: A cloud, a ROS bag, or a directory to search recursively.
        output_directory: The decoded clouds in it are skipped.
    """
    if not (input_path.is_dir() or is_bag(input_path)):
        return {input_path: input_path.stem}
    paths = [
        path
        for path in find_clouds(input_path)
        if not (
            path.name.endswith(".decoded.ply") and path.resolve().is_relative_to(output_directory.resolve())
        )
    ]
    stems = Counter(path.with_suffix("") for path in paths)
    return {
        path: (path if stems[path.with_suffix("")] > 1 else path.with_suffix(""))
        .relative_to(input_path)
        .as_posix()
        for path in paths
    }
