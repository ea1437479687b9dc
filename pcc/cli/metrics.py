"""`pcc metrics`."""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pcc
from pcc.cli import options
from pcc.cli.stdio import create_input_parser
from pcc.errors import prefix_errors
from pcc.utils.tables import to_json


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "metrics", "compare a decoded cloud with its reference", run_metrics
    )
    add = parser.add_argument
    add("reference", type=create_input_parser(), help="the original cloud")
    add("decoded", type=create_input_parser(), help="the cloud to compare with it")
    add(
        "--peak",
        type=float,
        help="the PSNR peak (default: 2^bits - 1 for a voxel cloud, else the longest side)",
    )
    add(
        "--metrics",
        help="a list from d1,d2,hausdorff,lost,yuv,pcqm,pointssim,p2d,pcm_rr (default: all that apply)",
    )
    add(
        "--lost-radius",
        type=float,
        help="the distance at which a point counts as lost, in the file's units (default: from the spacing)",
    )
    add(
        "--pcqm-radius",
        type=float,
        help="PCQM's neighborhood radius, as a fraction of the cloud's size (default: 0.004)",
    )
    options.add_columns_option(parser)
    options.add_format_option(parser)
    options.add_threads_option(parser)
    options.add_json_option(parser)


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector, whose scans of Numba's objects dominate a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_disable_garbage_collection()
def run_metrics(arguments: Namespace) -> None:
    from pcc.metrics.comparison import (
        ROLES,
        Comparison,
        parse_metric_names,
        require_color,
        select_default_metrics,
    )
    from pcc.metrics.surface import Surface
    from pcc.utils.threads import limit_threads, map_parallel

    def load_surface(role: str, path: Path, columns: str | None) -> Surface:
        with prefix_errors(path):
            surface = Surface(pcc.read(path, columns).apply_poses())
            require_color(role, surface, names)
            return surface

    names, notes = parse_metric_names(arguments.metrics or ()), list[str]()
    radii = {"lost_radius": arguments.lost_radius, "pcqm_radius": arguments.pcqm_radius}
    with limit_threads(arguments.threads):
        paths, columns = (arguments.reference, arguments.decoded), (arguments.columns, None)
        comparison = Comparison(*map_parallel(load_surface, ROLES, paths, columns))
        if not names:
            names, notes = select_default_metrics(comparison, radii["pcqm_radius"])
        scores = comparison.scores(arguments.peak, names, **radii)
    for note in notes:
        print(note, file=sys.stderr)
    if arguments.json:
        print(to_json(scores))
        return
    for name, value in scores.items():
        if name.endswith("_psnr"):
            peak = f"{scores['peak']:g}" if name.startswith("d") else "1"
            print(f"{name:<18} {value:.4f} dB (peak {peak})")
        elif name not in ("peak", "normals_estimated"):
            print(f"{name:<18} {value:.6g}")
    if scores.get("normals_estimated"):
        print("The reference has no normals, so D2 uses estimated ones.")
