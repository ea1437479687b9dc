"""`pcc maps`."""

from argparse import Namespace
from itertools import product
from pathlib import Path
from typing import Any

from pcc.cli import options
from pcc.cli.render import print_view, read_clouds
from pcc.cli.stdio import parse_directory
from pcc.errors import PccError, prefix_errors
from pcc.utils.paths import protect_outputs


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "maps", "compute distortion maps of a decoded cloud, and score them", run_maps
    )
    add = parser.add_argument
    add("clouds", type=Path, nargs=2, metavar="CLOUD", help="the reference, then the decoded cloud")
    add("output", type=parse_directory, help="the output directory")
    add(
        "--colour",
        "--color",
        choices=["own", "reference", "none"],
        default="own",
        help="the source of the decoded cloud's color (default: own)",
    )
    add("--mask", type=Path, nargs="+", metavar="PNG", help="artifacts in reference.png, white on black")
    add("--mask-attribute", metavar="NAME", help="the attribute that marks the reference's points, 0 to 1")
    add(
        "--agreement",
        type=float,
        default=0.5,
        help="the fraction of marks that makes an artifact (default: 0.5)",
    )
    options.add_view_options(parser, size=1080)
    options.add_force_option(parser)


def run_maps(arguments: Namespace) -> None:
    from pcc.utils.threads import limit_threads

    with limit_threads(arguments.threads):
        _write_maps(arguments)


def _write_maps(arguments: Namespace) -> None:
    from pcc.evaluation.camera import fit_camera
    from pcc.visualization.distortion import OUTPUT_FILES, DistortionMaps, compute_marked_fraction

    output_directory, masks, name = arguments.output, arguments.mask or [], arguments.mask_attribute
    if not 0 < arguments.agreement <= 1:
        raise PccError(f"the agreement is a fraction above 0 and at most 1, not {arguments.agreement:g}")
    for source, output_name in product([*arguments.clouds, *masks], OUTPUT_FILES):
        options.require_distinct_files(source, output_directory / output_name)
    reference, decoded = read_clouds(arguments)
    camera, scores = fit_camera(reference, **options.get_view_settings(arguments)), {}
    distortion = DistortionMaps(reference, decoded, camera, arguments.colour)
    if name:
        with prefix_errors(arguments.clouds[0]):
            columns = [key for key, values in reference.attributes.items() if values.ndim == 1]
            if name not in columns:
                raise PccError(f"it has no attribute {name!r}; there are: {', '.join(columns) or 'none'}")
            artifact_mask = reference.attributes[name] >= arguments.agreement
            scores["point"] = distortion.score_points(artifact_mask)
            if not masks and (projected_mask := distortion.project_mask(artifact_mask)).any():
                scores["pixel"] = distortion.score_pixels(projected_mask)
    if masks:
        artifact_mask = (
            compute_marked_fraction(masks) >= arguments.agreement * 0.995
        )  # in 8 bits, a half may be 127
        with prefix_errors(masks[0]):
            scores["pixel"] = distortion.score_pixels(artifact_mask)
    with protect_outputs(arguments.force):
        distortion.save(output_directory, scores)
    for unit, map_scores in scores.items():
        print(f"{'per ' + unit:<20}{'AUC':<24}Matthews correlation")
        for row in map_scores.rows:
            print(f"  {row['map']:<18}{_format_estimate(row, 'auc'):<24}{_format_estimate(row, 'matthews')}")
    print_view(output_directory, camera)


def _format_estimate(row: dict[str, Any], name: str) -> str:
    return f"{row[name]:.3f} ({row[name + '_low']:.3f} to {row[name + '_high']:.3f})"
