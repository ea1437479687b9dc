"""Distortion maps of clouds and of their images. A map is float32, and 0 where the inputs agree."""

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import require_extra
from pcc.evaluation.render import DEPTH_STEPS
from pcc.geometry.search import find_nearest_points
from pcc.io.color import get_rgb8

with require_extra("viewing"):
    from skimage.color import rgb2gray
    from skimage.metrics import structural_similarity
    from skimage.transform import downscale_local_mean, resize

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang, Simoncelli and Bovik, 2003
_WINDOW_SIZE = 11


def compute_point_maps(cloud: PointCloud, other: PointCloud) -> dict[str, np.ndarray]:
    """Return (N,) maps of `cloud`: the distance to the nearest point of `other`, and the color difference."""
    distance, rows = find_nearest_points(cloud.xyz, other.xyz)
    maps = {"distance": distance}
    if (rgb := get_rgb8(cloud)) is not None and (other_rgb := get_rgb8(other)) is not None:
        maps["colour_difference"] = _compute_color_difference(rgb, other_rgb[rows])
    return {name: values.astype(np.float32) for name, values in maps.items()}


def compute_pixel_maps(reference: np.ndarray, decoded: np.ndarray) -> dict[str, np.ndarray]:
    """Return (H, W) maps from 0 to 1 for two (H, W, 3) uint8 images. SSIM is computed on luma."""
    lumas = rgb2gray(reference), rgb2gray(decoded)
    maps = {
        "difference": _compute_color_difference(reference, decoded),
        "ssim": (1 - _compute_ssim(*lumas)) / 2,
        "ms_ssim": 1 - _compute_ms_ssim(*lumas),
    }
    return {name: values.astype(np.float32) for name, values in maps.items()}


def compute_depth_map(reference: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """Return the difference of two depth buffers, which shows a hole even in front of the same color."""
    differences = np.abs(reference.astype(np.float32) - decoded.astype(np.float32)) / DEPTH_STEPS
    return differences / (differences + max(differences.shape) / 100)  # 0.5 at 1% of the image size


def _compute_color_difference(rgb: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(rgb / 255 - other / 255).mean(axis=-1)


def _compute_ssim(reference: np.ndarray, decoded: np.ndarray, luminance: bool = True) -> np.ndarray:
    """A very large K1 sets the luminance term to 1, which leaves contrast and structure."""
    return structural_similarity(
        reference, decoded, data_range=1, gaussian_weights=True, use_sample_covariance=False, full=True,
        K1=0.01 if luminance else 1e4,
    )[1]  # fmt: skip


def _compute_ms_ssim(reference: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """Multiply the scales at each pixel. Libraries pool each scale first, and so provide no map."""
    max_factor = 2 ** (len(_SCALE_WEIGHTS) - 1)
    padding = [(0, max(-side % max_factor, _WINDOW_SIZE * max_factor - side)) for side in reference.shape]
    pair = [np.pad(luma, padding, "edge") for luma in (reference, decoded)]
    product = np.ones(pair[0].shape)
    for level, weight in enumerate(_SCALE_WEIGHTS):
        scaled_reference, scaled_decoded = (downscale_local_mean(luma, 2**level) for luma in pair)
        similarity = _compute_ssim(scaled_reference, scaled_decoded, luminance=2**level == max_factor)
        product *= resize(similarity.clip(0, 1), product.shape, order=1, mode="edge") ** weight
    return product[: reference.shape[0], : reference.shape[1]]
