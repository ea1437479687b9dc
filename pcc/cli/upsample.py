"""`pcc upsample`."""

from argparse import Namespace
from typing import Any

import pcc
from pcc.cli import options
from pcc.cli.stdio import create_input_parser, create_output_parser
from pcc.errors import prefix_errors
from pcc.utils.paths import protect_outputs


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "upsample", "super-resolve a downscaled cloud with LUT_SR", run_upsample
    )
    add = parser.add_argument
    add("input", type=create_input_parser(), help="the downscaled cloud, or - for standard input")
    add("output", type=create_output_parser(), help="the upsampled cloud, or - for standard output")
    add("--scale", required=True, help="the factor by which the cloud was downscaled, such as 3/4")
    add("--coarse", action="store_true", help="the input was not scaled back to its original units")
    options.add_geometry_only_option(parser)
    options.add_columns_option(parser)
    options.add_format_option(parser)
    options.add_force_option(parser)


def run_upsample(arguments: Namespace) -> None:
    options.require_distinct_files(arguments.input, arguments.output)
    cloud = pcc.read(arguments.input, arguments.columns)
    with prefix_errors(arguments.input):
        cloud = pcc.upsample(
            cloud, arguments.scale, coarse=arguments.coarse, geometry_only=arguments.geometry_only
        )
    with protect_outputs(arguments.force):
        pcc.write(arguments.output, cloud)
    print(f"{len(cloud)} points")
