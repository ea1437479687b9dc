"""Procedural meshes, each a union of a few deformed parametric surfaces."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcc.geometry.rasterize import Mesh

_GRID_SIDE = 48  # vertices along each parameter of a surface


def generate_shape(rng: np.random.Generator) -> Mesh:
    """Return a mesh of one to four random surfaces, determined by `rng`."""
    samplers = (_sample_superquadric, _sample_superquadric, _sample_torus, _sample_tube, _sample_sheet)
    components = []
    for _ in range(rng.integers(1, 5)):
        points = samplers[rng.integers(len(samplers))](rng).reshape(-1, 3) * rng.uniform(0.4, 1, 3)
        if rng.random() < 0.8:
            points += _sample_displacement(points, rng)
        components.append(points @ sample_rotation(rng) * rng.uniform(0.4, 1) + rng.uniform(-0.7, 0.7, 3))
    corners = (
        np.arange(len(components) * _GRID_SIDE**2)
        .reshape(-1, _GRID_SIDE, _GRID_SIDE)[:, :-1, :-1]
        .reshape(-1, 1)
    )
    triangles = [corners + offsets for offsets in ([0, 1, _GRID_SIDE], [1, _GRID_SIDE + 1, _GRID_SIDE])]
    return Mesh(np.concatenate(components), np.concatenate(triangles))


def sample_rotation(rng: np.random.Generator) -> np.ndarray:
    """Return a 3 x 3 rotation matrix that is uniformly distributed."""
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def _create_parameter_grid() -> tuple[np.ndarray, ...]:
    """Return the azimuth, from -pi to pi, and the height, from -1 to 1, of each vertex."""
    return tuple(np.meshgrid(np.linspace(-np.pi, np.pi, _GRID_SIDE), np.linspace(-1, 1, _GRID_SIDE)))


def _sample_superquadric(rng: np.random.Generator) -> np.ndarray:
    """The exponents range from boxes through cylinders and spheres to octahedra."""
    azimuth, height = _create_parameter_grid()
    ring = np.cos(height * np.pi / 2)
    sphere = np.stack([ring * np.cos(azimuth), ring * np.sin(azimuth), np.sin(height * np.pi / 2)], axis=-1)
    horizontal_exponent, vertical_exponent = rng.choice([1.2, 2, 2, 4, 20], 2)
    horizontal_norm = np.linalg.norm(sphere[..., :2], horizontal_exponent, axis=-1)
    return sphere / np.linalg.norm([horizontal_norm, sphere[..., 2]], vertical_exponent, axis=0)[..., None]


def _sample_torus(rng: np.random.Generator) -> np.ndarray:
    azimuth, height = _create_parameter_grid()
    thickness = rng.uniform(0.08, 0.5)
    radius = 1 + thickness * np.cos(np.pi * height)
    return np.stack(
        [radius * np.cos(azimuth), radius * np.sin(azimuth), thickness * np.sin(np.pi * height)], -1
    )


def _sample_tube(rng: np.random.Generator) -> np.ndarray:
    """A tapered, bent and fluted cylinder."""
    azimuth, height = _create_parameter_grid()
    radius = rng.uniform(0.08, 0.5) * (1 + rng.uniform(-0.6, 0.6) * height)
    radius = radius * (1 + rng.uniform(0, 0.2) * np.sin(rng.integers(2, 9) * azimuth + rng.normal() * height))
    bend = rng.uniform(0, 0.5) * np.sin(rng.uniform(1, 4) * height)
    return np.stack([radius * np.cos(azimuth) + bend, radius * np.sin(azimuth), 1.5 * height], axis=-1)


def _sample_sheet(rng: np.random.Generator) -> np.ndarray:
    azimuth, height = _create_parameter_grid()
    folds = rng.uniform(0, 0.3) * np.abs(np.sin(rng.uniform(0.5, 2) * azimuth + rng.normal() * height))
    return np.stack([azimuth / np.pi, height, folds], axis=-1)


def _sample_displacement(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sum of sinusoids whose amplitudes are inversely proportional to their frequencies."""
    frequencies = np.exp(rng.uniform(0, 3, 12))
    waves = np.sin(points @ (rng.normal(size=(3, 12)) * frequencies) + rng.uniform(0, 2 * np.pi, 12))
    return waves / frequencies @ rng.normal(size=(12, 3)) * rng.uniform(0.01, 0.07)
