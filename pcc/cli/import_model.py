"""`pcc import`."""

from argparse import Namespace
from typing import Any

from pcc.cli import options
from pcc.cli.stdio import create_input_parser, create_output_parser
from pcc.utils.paths import protect_outputs


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "import", "convert a published checkpoint to a model file", run_import
    )
    parser.add_argument("source_format", choices=["pcgcv2"], help="the project that published the checkpoint")
    parser.add_argument("checkpoint", type=create_input_parser("pth"), help="the .pth file")
    parser.add_argument(
        "output", type=create_output_parser("safetensors"), help="the .safetensors file to write"
    )
    options.add_force_option(parser)


def run_import(arguments: Namespace) -> None:
    from pcc.codecs.pcgc.importer import import_pcgcv2

    options.require_distinct_files(arguments.checkpoint, arguments.output)
    model = import_pcgcv2(arguments.checkpoint)
    with protect_outputs(arguments.force):
        model.save(arguments.output)
    print(f"{model.codec_name} weights {model.fingerprint.hex()}")
