"""The per-point and per-pixel distortion maps of a pair of clouds, and their artifact masks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image

from pcc.cloud import PointCloud
from pcc.errors import PccError, prefix_errors
from pcc.evaluation.camera import Camera
from pcc.evaluation.render import draw_panels
from pcc.io import write
from pcc.io.color import create_colored_cloud, get_rgb8
from pcc.utils.paths import create_directory, remove_output, write_atomically
from pcc.utils.tables import write_csv
from pcc.visualization.clouds import create_panels
from pcc.visualization.maps import compute_depth_map, compute_pixel_maps, compute_point_maps
from pcc.visualization.plots import plot_roc
from pcc.visualization.roc import MapScores, score_maps

_ROLES = ("reference", "decoded")
_SCORE_FILES = ("map-scores.csv", "map-differences.csv", "map-roc.png")
OUTPUT_FILES = (
    *(f"{name}.png" for name in (*_ROLES, "difference", "ssim", "ms_ssim", "depth")),
    *("maps.npz", "reference-map.ply", "decoded-map.ply", *_SCORE_FILES),
)


class DistortionMaps:
    """The distortion maps of a pair of clouds.

    Args:
        reference: The original cloud.
        decoded: The distorted cloud.
        camera: The view for the per-pixel maps.
        color_mode: As in `create_panels`.
    """

    def __init__(
        self, reference: PointCloud, decoded: PointCloud, camera: Camera, color_mode: str = "own"
    ) -> None:
        self.clouds = reference, decoded
        self.point_maps = compute_point_maps(reference, decoded), compute_point_maps(decoded, reference)
        panels = create_panels([reference, decoded], color_mode)
        self.images = draw_panels(panels, camera)
        self._visible_rows, depths = zip(*(panel.rasterize_points(camera) for panel in panels), strict=True)
        self.pixel_maps = compute_pixel_maps(*self.images) | {"depth": compute_depth_map(*depths)}

    def score_points(self, mask: np.ndarray) -> MapScores:
        """Score the per-point maps against the (N,) `mask` of the reference's points."""
        return score_maps(self.point_maps[0], mask, self.clouds[0].xyz)

    def score_pixels(self, mask: np.ndarray) -> MapScores:
        """Score the per-pixel maps against the (H, W) `mask`.

        The background is excluded, because every map is correct there, which would inflate all scores.
        """
        if mask.shape != (shape := self._visible_rows[0].shape):
            raise PccError(f"the mask must have the size of reference.png, {shape[1]} by {shape[0]} pixels")
        covered = (self._visible_rows[0] >= 0) | (self._visible_rows[1] >= 0)
        maps = {name: values[covered] for name, values in self.pixel_maps.items()}
        return score_maps(maps, mask[covered], np.argwhere(covered))

    def project_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the (H, W) mask of the pixels that show a reference point that is set in `mask`."""
        return np.append(mask, False)[self._visible_rows[0]]

    def save(self, output_directory: Path, scores: dict[str, MapScores]) -> None:
        """Write the images, maps and scores. Map images run from black at 0 to pale yellow at 1.

        Args:
            output_directory: The directory that receives OUTPUT_FILES.
            scores: The scores by unit, "point" or "pixel". If empty, stale score files are removed.
        """
        create_directory(output_directory)
        _save_scores(output_directory, scores)
        images = dict(zip(_ROLES, self.images, strict=True))
        for name, values in self.pixel_maps.items():
            images[name] = colormaps["inferno"](values, bytes=True)[..., :3]
        for name, pixels in images.items():
            with write_atomically(output_directory / f"{name}.png") as temporary_path:
                Image.fromarray(pixels).save(temporary_path)
        with write_atomically(output_directory / "maps.npz") as temporary_path:
            np.savez(temporary_path, allow_pickle=False, **self.pixel_maps)
        for role, cloud, maps in zip(_ROLES, self.clouds, self.point_maps, strict=True):
            attributes = create_colored_cloud(cloud.xyz, get_rgb8(cloud)).attributes | maps
            write(output_directory / f"{role}-map.ply", PointCloud(cloud.xyz, attributes))


def _save_scores(output_directory: Path, scores: dict[str, MapScores]) -> None:
    scores_path, differences_path, plot_path = (output_directory / name for name in _SCORE_FILES)
    if not scores:
        for stale_path in (
            scores_path,
            differences_path,
            plot_path,
        ):  # they would be mistaken for scores of the new maps
            remove_output(stale_path)
    else:
        items = scores.items()
        write_csv(scores_path, [{"per": unit} | row for unit, map_scores in items for row in map_scores.rows])
        write_csv(
            differences_path,
            [{"per": unit} | row for unit, map_scores in items for row in map_scores.differences],
        )
        plot_roc(
            plot_path,
            {
                f"{unit}: {name}": curve
                for unit, map_scores in items
                for name, curve in map_scores.curves.items()
            },
        )


def compute_marked_fraction(paths: Sequence[Path]) -> np.ndarray:
    """Return the (H, W) fraction of viewers who marked each pixel in the white-on-black images `paths`."""
    layers: list[np.ndarray] = []
    for path in paths:
        with prefix_errors(path), Image.open(path) as image:
            if image.mode.startswith("I"):  # 16 bits, which a conversion would clip
                layer = np.asarray(image) / 65535
            else:
                gray, opacity = np.asarray(image.convert("RGBA").convert("LA")).transpose(2, 0, 1) / 255
                layer = gray * opacity
            if layers and layer.shape != layers[0].shape:
                raise PccError(f"its size differs from that of {paths[0]}")
        layers.append(layer)
    return np.mean(layers, axis=0)
