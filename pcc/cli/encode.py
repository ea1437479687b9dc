"""`pcc encode`."""

from argparse import Namespace
from typing import Any

import pcc
from pcc.cli import options
from pcc.cli.encode_file import (
    check_existing_step,
    check_output,
    create_encoder_config,
    find_non_point_reason,
    write_stream,
)
from pcc.cli.info import print_stream_info
from pcc.cli.stdio import create_input_parser, create_output_parser
from pcc.errors import PccError
from pcc.utils.paths import protect_outputs


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "encode", "compress a point cloud, or a directory of them", run_encode
    )
    add = parser.add_argument
    add("input", type=create_input_parser(), help="a cloud, a directory, a ROS bag, or - for standard input")
    add("output", type=create_output_parser("pcc"), help="a .pcc file, a directory, or - for standard output")
    options.add_encoder_options(parser)
    add(
        "--copy-other-files",
        action="store_true",
        help="also copy a directory's labels, calibration and other files, which `pcc decode` restores",
    )
    options.add_jobs_option(parser)
    options.add_format_option(parser)
    options.add_force_option(parser)


def run_encode(arguments: Namespace) -> None:
    from pcc.io.ros.bags import is_bag, measure_cloud_bytes

    if arguments.input.is_dir() or is_bag(arguments.input):
        from pcc.cli.encode_directory import encode_directory

        encode_directory(arguments)
        return
    from pcc.utils.threads import limit_threads

    config = create_encoder_config(arguments)
    check_output(arguments.input, arguments.output, arguments.force)
    cloud = pcc.read(arguments.input, arguments.columns)
    if config.is_lossy and (reason := find_non_point_reason(arguments, arguments.input, cloud)):
        raise PccError(f"{arguments.input}: {reason}; without lossy options the file is stored exactly")
    check_existing_step(arguments, arguments.output)
    with limit_threads(arguments.threads), protect_outputs(arguments.force):
        data = write_stream(arguments, arguments.input, arguments.output, cloud, pcc.Encoder(config))
    print_stream_info(pcc.info(data), measure_cloud_bytes(arguments.input))
