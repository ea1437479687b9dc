"""Reading clouds for display, and choosing the colors in which they are drawn."""

from dataclasses import replace
from pathlib import Path

from pcc.attributes.transfer import transfer_colors
from pcc.cloud import PointCloud
from pcc.errors import PccError, prefix_errors
from pcc.evaluation.render import Panel, map_errors_to_colors
from pcc.geometry.search import find_nearest_points
from pcc.io import read
from pcc.io.color import get_rgb8


def read_visible_points(path: Path, columns: str | None = None) -> PointCloud:
    """Read a cloud without its non-finite points, such as a depth camera's missing returns.

    Args:
        path: The cloud's file.
        columns: The column names, for a format that does not store them.
    """
    with prefix_errors(path):
        raw_cloud = read(path, columns).apply_poses()
        cloud = replace(
            raw_cloud.select_finite(), metadata=raw_cloud.metadata
        )  # the camera reads its "shape"
        get_rgb8(cloud)  # validated here, so that the error names the file
    return cloud


def create_panels(
    clouds: list[PointCloud], color_mode: str = "own", step: float = 1, radius: float | None = None
) -> list[Panel]:
    """Return a renderer for each cloud.

    Args:
        clouds: The reference, followed by any decoded clouds.
        color_mode: "own", "reference", "error" or "none". With "own", a cloud without color takes the
            reference's. With "error", the reference shows its distance to the first decoded cloud, which
            reveals lost surface.
        step: The distance of one step of the error color scale.
        radius: The splat radius. By default it is estimated for each cloud.
    """
    reference, *decoded = clouds
    if color_mode == "error":
        if not decoded:
            raise PccError("coloring by error needs a reference and a decoded cloud")
        others = [decoded[0], *[reference] * len(decoded)]
        errors = [
            find_nearest_points(cloud.xyz, other.xyz)[0] ** 2
            for cloud, other in zip(clouds, others, strict=True)
        ]
        return [
            Panel(cloud.xyz, map_errors_to_colors(squared_errors, step), shaded=True, radius=radius)
            for cloud, squared_errors in zip(clouds, errors, strict=True)
        ]
    if color_mode == "reference" and get_rgb8(reference) is None:
        raise PccError("the reference has no color to transfer")
    if color_mode == "none":
        return [Panel(cloud.xyz, radius=radius) for cloud in clouds]
    decoded = [
        transfer_colors(cloud, reference) if color_mode == "reference" or get_rgb8(cloud) is None else cloud
        for cloud in decoded
    ]
    return [Panel(cloud.xyz, get_rgb8(cloud), radius=radius) for cloud in (reference, *decoded)]
