"""`pcc info`."""

from argparse import Namespace
from typing import Any

import pcc
from pcc.cli import options
from pcc.cli.stdio import create_input_parser
from pcc.errors import prefix_errors
from pcc.utils.batch import raise_failures
from pcc.utils.tables import to_json

# Descriptions of the sections whose stored names do not explain themselves.
_SECTION_LABELS = {
    "coordinate_mapping": "coordinate-to-integer mapping",
    "predictive_geometry": "predictive geometry",
    "order": "point order",
    "tile_index": "tile index",
    "tile_rows": "rows of the tiles",
    "side": "side information",
    "scan": "lasers and azimuths",
    "range": "ranges",
    "sweep_attributes": "intensity and derived columns",
}


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands,
        "info",
        "show a stream's header and the size of each section, or a directory's totals",
        run_info,
    )
    parser.add_argument(
        "file", type=create_input_parser("pcc"), help="a .pcc file, a directory, or - for standard input"
    )
    options.add_json_option(parser)


def run_info(arguments: Namespace) -> None:
    if arguments.file.is_dir():
        from pcc.cli.info_directory import describe_directory

        totals = describe_directory(arguments.file)
        if arguments.json:
            print(to_json(totals))
        else:
            _print_directory_info(totals)
        raise_failures([], 0, other_errors=totals["errors"])
        return
    with prefix_errors(arguments.file):
        stream_info = pcc.info(arguments.file.read_bytes())
    if arguments.json:
        print(to_json(stream_info | {"license": _find_license(stream_info)}))
    else:
        print_stream_info(stream_info)


def _find_license(stream_info: dict[str, Any]) -> str | None:
    """Return the SPDX id of the pretrained weights that the stream's header names, if it names any."""
    if not stream_info["fingerprint"]:
        return None
    from pcc.codecs.checkpoint import get_license, index_pretrained_names

    return get_license(index_pretrained_names().get((stream_info["codec"], stream_info["fingerprint"]), ""))


def print_stream_info(stream_info: dict[str, Any], input_size: int | None = None) -> None:
    """Print the result of `pcc.info`, with the compression ratio if `input_size` (in bytes) is given."""
    size, fingerprint = stream_info["bytes"], stream_info["fingerprint"]
    rate = "" if stream_info["bpp"] is None else f", {stream_info['bpp']:.4f} bpp"
    print(f"{stream_info['points']} points, {size} bytes{rate}")
    if input_size:
        _print_ratio(size, input_size)
    weights = f"weights {fingerprint}" if fingerprint else "no pretrained weights needed"
    print(f"codec {stream_info['codec']!r}, {weights}, bitstream version {stream_info['format_version']}")
    if spdx_id := _find_license(stream_info):
        print(f"license of the weights: {spdx_id}")
    if stream_info["tiles"] > 1:
        print(f"{stream_info['tiles']} tiles")
    if stream_info["max_error"]:
        print(f"every point within {stream_info['max_error']:g}")
    elif "range_filter" in stream_info["parts"]:
        print("ranges quantized for a target rate")
    elif stream_info["parts"].keys() & {"coordinate_mapping", "calibration"}:
        print("lossless coordinates")
    else:
        offset = " ".join(f"{value:.15g}" for value in stream_info["offset"])
        print(f"quantization step {stream_info['step']:g}, offset {offset}")
    _print_parts(stream_info["parts"])


def _print_directory_info(totals: dict[str, Any]) -> None:
    rate = "" if totals["bpp"] is None else f", {totals['bpp']:.4f} bpp"
    print(f"{totals['stream_count']} streams, {totals['points']} points, {totals['bytes']} bytes{rate}")
    if input_size := totals["original_bytes"]:
        _print_ratio(totals["bytes"], input_size)
    if totals["copied_file_count"]:
        print(f"{totals['copied_file_count']} copied files, {totals['copied_bytes']} bytes")
    for codec, count in totals["codecs"].items():
        print(f"codec {codec!r}: {count} streams")
    _print_parts(totals["parts"])


def _print_ratio(size: int, input_size: int) -> None:
    fraction = size / input_size
    print(f"compression ratio {1 / fraction:.2f}:1, {fraction:.1%} of the input's {input_size} bytes")


def _print_parts(sizes: dict[str, int]) -> None:
    for name, section_size in sizes.items():
        label = _SECTION_LABELS.get(name, name if name.isprintable() else repr(name))
        print(f"  {label:<32}{section_size:>10} bytes")
