"""Trains the initial weights of the networks: python -m pcc.attributes.raht.fit CLOUD...

Each step encodes a random crop, and the coder's online learning accumulates the gradient. The weights are
part of the stream format: streams that were encoded with other weights no longer decode.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcc.attributes.raht.codec import encode_with_networks
from pcc.attributes.raht.network import (
    BLOCK,
    HIDDEN_BIAS,
    NETWORK_COUNT,
    OUTPUT_BIAS,
    OUTPUT_ROWS,
    ROWS,
    WEIGHTS_FILE,
    create_network_state,
)
from pcc.attributes.raht.prediction import BLUR, FACE_DETAIL, SECOND_BLUR
from pcc.geometry.morton import argsort_morton, mark_run_starts
from pcc.io import read
from pcc.io.color import COLOR_CHANNELS
from pcc.jit.simd.float32 import VECTOR_WIDTH

Cloud = tuple[np.ndarray, np.ndarray]  # voxel coordinates in Morton order, and their colors
_CROP_POINTS = 6000
_DOWNSCALINGS = (1, False), (0.7, True), (0.5, False), (0.35, True), (0.25, False)


def read_cloud(path: Path) -> Cloud:
    """Read a file of colored voxels."""
    cloud = read(path)
    rgb = np.column_stack([cloud.attributes[name] for name in COLOR_CHANNELS])
    return _sort_morton(np.rint(cloud.xyz - cloud.xyz.min(axis=0)).astype(np.int64), rgb)


def _sort_morton(voxel_coordinates: np.ndarray, rgb: np.ndarray) -> Cloud:
    order = argsort_morton(voxel_coordinates)
    return voxel_coordinates.take(order, axis=0), rgb.take(order, axis=0)


def _downscale_cloud(cloud: Cloud, scale: float, is_averaged: bool) -> Cloud:
    """Return the cloud on a coarser grid, which raises the spatial frequency of its texture."""
    voxel_coordinates, rgb = _sort_morton((cloud[0] * scale).astype(np.int64), cloud[1])
    point_starts = np.flatnonzero(mark_run_starts(voxel_coordinates))
    if not is_averaged:
        return voxel_coordinates[point_starts], rgb[point_starts]
    return voxel_coordinates[point_starts], np.add.reduceat(rgb.astype(float), point_starts) / np.diff(
        point_starts, append=len(rgb)
    )[:, None]


def _sample_crop(cloud: Cloud, rng: np.random.Generator) -> Cloud:
    """Return a crop with random axes, color mixing and subsampling, since there are few training clouds."""
    first = rng.integers(max(len(cloud[0]) - _CROP_POINTS, 1))
    voxel_coordinates, rgb = (part[first : first + _CROP_POINTS] for part in cloud)
    voxel_coordinates = voxel_coordinates[:, rng.permutation(3)] * rng.choice([-1, 1], 3)
    if rng.random() < 0.1:
        keep_mask = rng.random(len(voxel_coordinates)) < rng.uniform(0.2, 1)
        voxel_coordinates, rgb = voxel_coordinates[keep_mask], rgb[keep_mask]
        voxel_coordinates = (
            (voxel_coordinates + rng.random(voxel_coordinates.shape)) * rng.uniform(1, 4)
        ).astype(np.int64)
    mixing = np.eye(3)[rng.permutation(3)] + rng.normal(0, rng.uniform(0, 0.5), (3, 3))
    rgb = (rgb - rgb.mean(axis=0)) @ mixing + 128
    for channels, max_deviation in ((1, 3), (3, 1.5)):  # luma noise, then noise in each channel
        rgb += rng.normal(0, max_deviation * rng.random() ** 3, (len(rgb), channels))
    voxel_coordinates = voxel_coordinates - voxel_coordinates.min(axis=0) + rng.integers(16, size=3)
    return _sort_morton(voxel_coordinates, np.rint(rgb).clip(0, 255).astype(np.uint8))


def initialize_weights(rng: np.random.Generator) -> np.ndarray:
    weights = np.zeros((NETWORK_COUNT, ROWS, VECTOR_WIDTH), np.float32)
    weights[:, :HIDDEN_BIAS] = rng.normal(0, 0.15, (NETWORK_COUNT, HIDDEN_BIAS, VECTOR_WIDTH))
    weights[:, OUTPUT_ROWS:OUTPUT_BIAS] = rng.normal(0, 0.01, (NETWORK_COUNT, VECTOR_WIDTH, VECTOR_WIDTH))
    for lane, gain in ((BLUR, 1), (SECOND_BLUR, 0.5), (FACE_DETAIL, 0.4)):
        weights[BLOCK, OUTPUT_BIAS, lane : lane + 3] = gain
    return weights


def fit_weights(
    clouds: Sequence[Cloud],
    weights: np.ndarray,
    step_count: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Train `weights` with Adam, with a learning rate that decays linearly to zero."""
    sources = [_downscale_cloud(cloud, *downscaling) for cloud in clouds for downscaling in _DOWNSCALINGS]
    sampling_weights = np.sqrt([len(voxel_coordinates) for voxel_coordinates, _ in sources])
    weights, gradient_mean, gradient_mean_square = (
        weights.copy(),
        np.zeros_like(weights),
        np.zeros_like(weights),
    )
    for step in range(step_count):
        crop = _sample_crop(
            sources[rng.choice(len(sources), p=sampling_weights / sampling_weights.sum())], rng
        )
        gradient = np.zeros_like(weights)
        data = encode_with_networks(
            create_network_state(weights, gradient), *crop, int(rng.triangular(4, 24, 44))
        )
        gradient /= (len(data) + 50) ** 0.75  # otherwise the highest bit rates would dominate
        gradient_mean += 0.1 * (gradient - gradient_mean)
        gradient_mean_square += max(0.005, 1 / (step + 1)) * (gradient * gradient - gradient_mean_square)
        weights += (
            learning_rate * (1 - step / step_count) * gradient_mean / (np.sqrt(gradient_mean_square) + 1e-6)
        )
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clouds", nargs="+", type=Path)
    parser.add_argument("--steps", type=int, default=15000)
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    clouds = [read_cloud(path) for path in arguments.clouds]
    np.save(
        arguments.output,
        fit_weights(clouds, initialize_weights(rng), arguments.steps, 0.006, rng).astype(np.float16),
    )


if __name__ == "__main__":
    main()
