"""`pcc render`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from pcc.cli import options
from pcc.cli.stdio import create_output_parser
from pcc.errors import PccError, require_positive
from pcc.utils.paths import check_output_prefix, protect_outputs, write_atomically

_SIGNATURES = {".png": b"\x89PNG", ".jpg": b"\xff\xd8", ".jpeg": b"\xff\xd8", ".mp4": b"\0\0\0"}


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "render", "render clouds side by side, as an image or a turntable video", run_render
    )
    add = parser.add_argument
    add("clouds", type=Path, nargs="+", metavar="CLOUD", help="the reference, then any decoded clouds")
    add("output", type=create_output_parser(), help="a .png or .jpg image, or an .mp4 video")
    add(
        "--colour", "--color", choices=["own", "reference", "error", "none"], default="own",
        help="under own, the default, a cloud without color takes the reference's",
    )  # fmt: skip
    add("--step", type=float, help="the error that is drawn blue (default: a voxel, or the points' spacing)")
    add(
        "--radius",
        type=float,
        help="the splat radius, in the file's units (default: the smallest without holes)",
    )
    add("--lossless", action="store_true", help="RGB H.264, which browsers cannot play")
    options.add_frames_option(parser)
    options.add_view_options(parser, size=1080)
    options.add_format_option(parser, "png, jpg or mp4")
    options.add_force_option(parser)


def run_render(arguments: Namespace) -> None:
    from pcc.utils.threads import limit_threads

    output_path = arguments.output
    if output_path.suffix.lower() not in _SIGNATURES or not output_path.parent.is_dir():
        raise PccError(
            f"{output_path}: the output comes last, and is a .png, .jpg or .mp4 in a directory that exists"
        )
    check_output_prefix(output_path, _SIGNATURES[output_path.suffix.lower()], arguments.force)
    with limit_threads(arguments.threads), protect_outputs(arguments.force):
        camera = _render_clouds(arguments)
    print_view("<stdout>" if arguments.writes_stdout else output_path, camera)


def _render_clouds(arguments: Namespace) -> Any:
    """Write the image or the video, and return its camera."""
    import numpy as np

    from pcc.evaluation.camera import fit_camera
    from pcc.evaluation.render import estimate_splat_radius, picture
    from pcc.geometry.grid import is_integral
    from pcc.visualization.clouds import create_panels

    output, color_mode = arguments.output, arguments.colour
    radius, step = (
        None if value is None else require_positive(name, value)
        for name, value in (("the radius", arguments.radius), ("the step", arguments.step))
    )
    clouds, turning = read_clouds(arguments), output.suffix.lower() == ".mp4"
    camera = fit_camera(clouds[0], **options.get_view_settings(arguments), turning=turning)
    step = step or (1 if is_integral(clouds[0].xyz) else estimate_splat_radius(clouds[0].xyz) or 1)
    panels, error_scale = (
        create_panels(clouds, color_mode, step, radius),
        step if color_mode == "error" else None,
    )
    titles = [path.name for path in arguments.clouds] if len(clouds) > 1 else []
    if len(set(titles)) < len(titles):
        titles = [f"{path.parent.name}/{path.name}" for path in arguments.clouds]
    if turning:
        from pcc.visualization.video import open_video_writer, render_turntable

        with open_video_writer(output, arguments.lossless) as add:
            for view in render_turntable(camera, arguments.frames):
                add(np.asarray(picture(panels, view, titles, error_scale)))
    else:
        with write_atomically(output) as temporary_path:
            picture(panels, camera, titles, error_scale).save(temporary_path, quality=95)
    return camera


def read_clouds(arguments: Namespace) -> list[Any]:
    from pcc.visualization.clouds import read_visible_points

    reference, *decoded = arguments.clouds
    return [read_visible_points(reference, arguments.columns), *map(read_visible_points, decoded)]


def print_view(output: Path | str, camera: Any) -> None:
    angles = f"--azimuth {camera.azimuth:g} --elevation {camera.elevation:g}"
    print(f"Wrote {output}, rendered with --up={camera.up} {angles}")
