"""Shape descriptors of an (N, 3) cloud that are invariant to translation, scale and rotation.

They follow Zhao and Ilies (CAD 2016).
"""

from functools import cache

import numpy as np
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from pcc.geometry.search import compute_neighbor_distances

_RESOLUTION = 48  # voxels, and pixels, across the unit ball
_ORDER = 15
_RADIAL_COUNT, _ANGULAR_COUNT = 3, 12  # MPEG-7's angular radial transform
_ORIENTATION_COUNT = 10


def compute_zernike(xyz: np.ndarray) -> np.ndarray:
    """Return the 72 norms over m of the 3D Zernike moments (n, l, m) of `xyz`, ordered by l and then n."""
    x, y, z = _resample_in_unit_ball(xyz).T
    radius = np.sqrt(x * x + y * y + z * z)
    legendre = special.sph_legendre_p_all(_ORDER, _ORDER, np.arctan2(np.hypot(x, y), z))[0]
    azimuthal_terms = np.exp(1j * np.arange(_ORDER + 1)[:, None] * np.arctan2(y, x))
    azimuthal_terms[1:] *= np.sqrt(2)  # the moments of m and -m have the same magnitude
    norms = []
    for degree in range(_ORDER + 1):
        k = np.arange((_ORDER - degree) // 2 + 1)[:, None]  # n = l + 2k
        radial = special.eval_jacobi(k, 0, degree + 0.5, 2 * radius**2 - 1)
        radial *= np.sqrt(2 * (degree + 2 * k) + 3) * radius**degree
        harmonics = legendre[degree, : degree + 1] * azimuthal_terms[: degree + 1]
        norms.append(np.linalg.norm(radial @ harmonics.T, axis=1))
    return np.concatenate(norms) / len(radius)


def compute_light_field(xyz: np.ndarray) -> np.ndarray:
    """Return 35 angular radial transform magnitudes of 100 silhouettes of `xyz`, each sorted over views."""
    silhouettes = _render_silhouettes(_resample_in_unit_ball(xyz))
    magnitudes = np.abs(silhouettes.reshape(len(silhouettes), -1) @ _build_angular_radial_basis())
    return np.sort(magnitudes[:, 1:] / magnitudes[:, :1], axis=0).ravel()


DESCRIPTORS = {"zernike": compute_zernike, "light-field": compute_light_field}


def _resample_in_unit_ball(xyz: np.ndarray) -> np.ndarray:
    """Return the centroid of each occupied voxel, so that dense regions have no extra weight."""
    xyz = _normalize_points(np.asarray(xyz, np.float64))
    voxel_keys = np.rint((xyz + 1) * (_RESOLUTION / 2)) @ [1, _RESOLUTION + 1, (_RESOLUTION + 1) ** 2]
    counts = np.bincount(keys := voxel_keys.astype(np.int64))
    occupied = np.flatnonzero(counts)
    return _normalize_points(
        np.stack([np.bincount(keys, axis)[occupied] / counts[occupied] for axis in xyz.T], axis=1)
    )


def _normalize_points(xyz: np.ndarray) -> np.ndarray:
    xyz = xyz - xyz.mean(axis=0)
    return xyz / (np.linalg.norm(xyz, axis=1).max() or 1)


def _render_silhouettes(xyz: np.ndarray) -> np.ndarray:
    """Return (views, pixels, pixels) masks, with the gaps between neighboring points closed."""
    spacing = np.median(compute_neighbor_distances(xyz[::8], xyz, rank=4).clip(max=1))
    width = round(spacing * _RESOLUTION / 2) + 1
    axes = _build_view_axes()
    pixels = ((axes @ xyz.T + 1) * (0.4999 * _RESOLUTION)).astype(np.int32) + width
    images = np.zeros((len(axes), _RESOLUTION + 2 * width, _RESOLUTION + 2 * width), np.uint8)
    images[np.arange(len(axes))[:, None], pixels[:, 0], pixels[:, 1]] = 1
    return ndimage.grey_closing(images, (1, width, width))[:, width:-width, width:-width]


@cache
def _build_view_axes() -> np.ndarray:
    """Return the (100, 2, 3) image axes of cameras on one of each pair of opposite dodecahedron vertices."""
    vertices = Rotation.create_group("I").apply(np.ones(3)).round(9)
    directions = np.unique(vertices[vertices @ [1, 2, 7] > 0] + 0.0, axis=0)
    cameras = np.stack([np.linalg.svd(direction[None])[2][1:] for direction in directions])
    # RandomState's numbers are the same in every NumPy release.
    rotations = Rotation.from_quat(np.random.RandomState(0).normal(size=(_ORIENTATION_COUNT, 4))).as_matrix()
    return (cameras @ rotations[:, None]).reshape(-1, 2, 3)


@cache
def _build_angular_radial_basis() -> np.ndarray:
    """Return the (pixels, 36) basis, with the constant function first."""
    x, y = (np.indices((_RESOLUTION, _RESOLUTION)).reshape(2, -1, 1) + 0.5) * (2 / _RESOLUTION) - 1
    n, m = np.indices((_RADIAL_COUNT, _ANGULAR_COUNT)).reshape(2, -1)
    return np.where(n, 2, 1) * np.cos(np.pi * n * np.hypot(x, y)) * np.exp(-1j * m * np.arctan2(y, x))
