"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcc.errors import PccError, prefix_errors


def add_parser(
    commands: Any, name: str, summary: str, handler: Callable[[Namespace], None], *aliases: str
) -> ArgumentParser:
    """Add a command and return its parser.

    Args:
        commands: The result of `add_subparsers`.
        name: The command's name.
        summary: Its one-line help.
        handler: The function that runs it.
        *aliases: Other spellings of `name`.
    """
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=summary, aliases=aliases)
    parser.set_defaults(handler=handler)
    return parser


def add_force_option(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace existing outputs that differ")


def add_format_option(parser: ArgumentParser, examples: str = "ply, laz or bin") -> None:
    parser.add_argument("--format", help=f"the file format of `-`, such as {examples}")


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_threads_option(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, help="the maximum number of threads (default: one per core)")


def add_device_option(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="a torch device (default: cpu)")


def add_columns_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--columns", metavar="NAME,...", help="the name of each column of the input, such as x,y,z,intensity"
    )


def add_step_option(parser: ArgumentParser) -> None:
    parser.add_argument("--step", type=float, help="round coordinates to multiples of this, and merge points")


def add_geometry_only_option(parser: ArgumentParser) -> None:
    parser.add_argument("--geometry-only", action="store_true", help="drop color and all other attributes")


def add_drop_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--drop", type=lambda text: text.split(","), action="extend", default=[], metavar="NAME,...",
        help="drop these attributes, or anything else that an error message names",
    )  # fmt: skip


def add_codec_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--option", type=_parse_codec_option, action="append", default=[], metavar="NAME=VALUE",
        help="a setting of the codec, such as rho=1.2 to encode or refine=true to decode",
    )  # fmt: skip
    add_device_option(parser)
    add_threads_option(parser)


def add_encoder_options(parser: Any) -> None:
    """Add the settings of `EncoderConfig`, and --columns, to a parser or an argument group."""
    add = parser.add_argument
    add("--model", help="a pretrained model's name or a model file (default: selected for each cloud)")
    add(
        "--effort",
        choices=["fast", "best"],
        help="the default codec's trade-off between speed and size (default: fast)",
    )
    add_step_option(parser)
    add("--bpp", type=float, help="code geometry lossily, in at most this many bits per input point")
    add(
        "--max-error",
        type=float,
        metavar="E",
        help="keep every point, in order, within this distance in the file's units",
    )
    add(
        "--color-qp",
        type=int,
        metavar="N",
        help="code color lossily, at a quantization parameter from 4 (finest) to 51",
    )
    add("--reorder", action="store_true", help="do not keep the order of points")
    add_geometry_only_option(parser)
    add_drop_option(parser)
    add_columns_option(parser)
    add_codec_options(parser)


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=create_integer_parser(1, 1024), metavar="N",
        help="the number of a directory's files that are coded at once (default: one per thread)",
    )  # fmt: skip


def add_view_options(parser: ArgumentParser, size: int) -> None:
    add = parser.add_argument
    add("--size", type=int, default=size, help="pixels on a panel's longer side (default: %(default)s)")
    add("--up", metavar="AXIS", help="x, y or z; or negated, as in --up=-y (default: from the shape)")
    add("--azimuth", type=float, metavar="DEGREES", help="the camera's angle around the up axis")
    add("--elevation", type=float, metavar="DEGREES", help="the camera's angle above the horizon")
    add("--zoom", type=float, default=1, help="the magnification (default: 1)")
    add_columns_option(parser)
    add_threads_option(parser)


def add_frames_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--frames",
        type=create_integer_parser(1, 3600),
        default=360,
        help="the number of frames per rotation (default: 360)",
    )


def get_view_settings(arguments: Namespace) -> dict[str, Any]:
    return {name: vars(arguments)[name] for name in ("size", "up", "azimuth", "elevation", "zoom")}


def load_selected_model(arguments: Namespace) -> Any:
    """Return the model that `--model` names, or None for the default codec."""
    if arguments.model is None:
        return None
    from pcc.codecs.checkpoint import load_model

    model = load_model(arguments.model, device=arguments.device)
    with prefix_errors(arguments.model):
        _ = model.codec  # built here, so that its errors name the model and not the cloud
    return model


def require_distinct_files(input_path: Path, output_path: Path) -> None:
    """Reject an `output_path` that is the file at `input_path`, even under `--force`."""
    if input_path.exists() and output_path.exists() and input_path.samefile(output_path):
        raise PccError(f"{output_path}: the output would overwrite the input")


def create_integer_parser(minimum: int, maximum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not (text.isdecimal() and minimum <= int(text) <= maximum):
            raise ArgumentTypeError(f"{text!r} is not an integer from {minimum} to {maximum}")
        return int(text)

    return parse_integer


def _parse_codec_option(text: str) -> tuple[str, object]:
    import json

    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
