"""The steps of `pcc encode` for one file, whether it was named or found in a directory."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import pcc
from pcc.cli import options
from pcc.errors import FormatError, StreamError, prefix_errors
from pcc.utils.paths import check_output_prefix, create_overwrite_error, write_atomically


def create_encoder_config(arguments: Namespace) -> Any:
    """Return the `EncoderConfig` of the parsed options. The caller limits the threads."""
    settings = pcc.EncoderConfig.select_settings(vars(arguments))
    settings |= {"model": options.load_selected_model(arguments), "options": dict(arguments.option)}
    del settings["threads"]
    return pcc.EncoderConfig(**settings)


def find_non_point_reason(arguments: Namespace, input_path: Path, cloud: Any) -> str | None:
    """Return why lossy options must not be applied to this file, or None if they may."""
    from pcc.io.headerless import reject_auxiliary_data, require_point_data

    try:
        require_point_data(input_path, cloud, has_column_names=bool(arguments.columns))
        if input_path != arguments.input:
            reject_auxiliary_data(input_path, cloud)
    except FormatError as error:
        return str(error)
    return None


def check_output(input_path: Path, output_path: Path, force: bool) -> None:
    """Reject an `output_path` that is the input, or that holds something other than a stream."""
    from pcc.bitstream.container import MAGIC

    options.require_distinct_files(input_path, output_path)
    check_output_prefix(output_path, MAGIC, force)


def check_existing_step(arguments: Namespace, output_path: Path) -> None:
    """Reject an existing stream with another step before encoding, so that a large archive fails quickly."""
    if arguments.step and not (arguments.bpp or arguments.force) and output_path.is_file():
        with (
            prefix_errors(output_path),
            suppress(StreamError),
        ):  # a corrupt stream is rejected when it is compared
            stream_info = pcc.info(output_path.read_bytes())
            if stream_info["points"] and stream_info["step"] != arguments.step:
                raise create_overwrite_error(output_path, f"was not encoded with --step {arguments.step:g}")


def write_stream(
    arguments: Namespace, input_path: Path, output_path: Path, cloud: Any, encoder: Any
) -> bytes:
    """Encode `cloud` to `output_path` under the active overwrite rule, and return the stream."""
    with prefix_errors(input_path):
        data = encoder.encode(cloud)
    if not arguments.force and output_path.is_file():
        from pcc.pipeline.sweep.equivalence import is_equivalent_sweep

        with prefix_errors(output_path):
            existing = output_path.read_bytes()
        data = existing if is_equivalent_sweep(existing, data, cloud.xyz, encoder.config) else data
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(data)
    return data
