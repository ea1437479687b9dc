"""The LightningModule and the data module of the range image codec."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from pcc.cloud import PointCloud
from pcc.codecs.range_image.codec import CHANNELS
from pcc.codecs.range_image.examples import TrainingSweep
from pcc.data.modules import PointCloudDataModule
from pcc.errors import PccError, TrainingError
from pcc.pipeline.sweep.coding import fit_points
from pcc.pipeline.sweep.coordinates import convert_to_sensor_points
from pcc.pipeline.sweep.intensity import map_intensity
from pcc.sensor.indices import FITTED, RingLayout, SweepIndices
from pcc.sensor.simulation import SimulatedSweep, sample_config, simulate_sweep
from pcc.training.module import CodecModule
from pcc.training.node_module import NodeModule

log = logging.getLogger(__name__)

_VALIDATION_SWEEPS = 4


class RangeImageModule(NodeModule):
    """Each step takes `points` examples of both channels from a pool that is refilled every `pool_steps`."""

    batch_unit = "points"

    def __init__(self, points: int, pool_points: int, pool_steps: int, **module: Any) -> None:
        CodecModule.__init__(self, **module)
        if min(points, pool_points, pool_steps) < 1:
            raise TrainingError("module.points, module.pool_points and module.pool_steps must be at least 1")
        self.networks, self.nodes, self.pool_nodes, self.pool_steps = (
            list(CHANNELS),
            points,
            pool_points,
            pool_steps,
        )


@dataclass(frozen=True)
class _SimulatedSource:
    name: str
    seed: tuple[int, int]
    max_firings: int

    def simulate(self) -> SimulatedSweep:
        config = sample_config(rng := np.random.default_rng(self.seed))
        return simulate_sweep(rng, replace(config, firing_count=min(config.firing_count, self.max_firings)))

    def load_cloud(self) -> PointCloud:
        sweep = self.simulate()
        return PointCloud(sweep.points, {"intensity": sweep.intensity})


class SensorSweepDataModule(PointCloudDataModule):
    """Simulated and recorded sweeps as integers. conf/data/sensor_sweeps.yaml explains the arguments."""

    supports_uncropped = True

    def __init__(
        self,
        root: str | None,
        simulated_sweeps: int,
        max_firings: int,
        file_fraction: float,
        coarse_fraction: float,
        coarse_steps: Sequence[float],
        **directory: Any,
    ) -> None:
        super().__init__(root=root, step=None, crop_size=None, **directory)
        if not (root or simulated_sweeps > 0):
            raise PccError("data.simulated_sweeps must be at least 1 when there is no data.root")
        self.has_files, self.simulated_sweeps, self.max_firings = bool(root), simulated_sweeps, max_firings
        self.file_fraction, self.coarse_fraction, self.coarse_steps = (
            file_fraction,
            coarse_fraction,
            list(coarse_steps),
        )

    def list_split_files(self) -> tuple[list[Path], list[Path]]:
        return super().list_split_files() if self.has_files else ([], [])

    @cached_property
    def sources(self) -> tuple[Sequence[Any], Sequence[Any]]:
        if self.has_files:
            return super().sources
        return [], [self._create_simulated_source(1, index) for index in range(_VALIDATION_SWEEPS)]

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        return super().file_hashes if self.has_files else {}

    def create_batches(self) -> Dataset:
        return self._batches

    def _create_simulated_source(self, split: int, index: int) -> _SimulatedSource:
        return _SimulatedSource(f"sweep{index}", (split, index), self.max_firings)

    @cached_property
    def _batches(self) -> Dataset:
        simulated, fitted = [], []
        for index in range(self.simulated_sweeps):
            sweep = _add_detail(
                self._create_simulated_source(0, index).simulate(), np.random.default_rng(index)
            )
            simulated.append(_select_fitted_rows(sweep.indices, sweep.layout, {"intensity": sweep.intensity}))
        sources = self.sources[0]
        for source in sources[:: -(-len(sources) // self.crops) or 1]:
            fit = fit_points(convert_to_sensor_points(cloud := source.load_cloud()))
            if fit is None or np.count_nonzero(fit.indices.row_class == FITTED) < self.min_points:
                log.warning("Skipped %s: no sensor model fits %d of its points", source.name, self.min_points)
            else:
                fitted.append(_select_fitted_rows(fit.indices, fit.model.layout, cloud.attributes))
        if self.has_files and not fitted:
            raise PccError(f"no sensor model fits any of the {len(sources)} training files in {self.root}")
        shares = (1 - self.file_fraction) * bool(simulated), self.file_fraction if simulated else 1
        weights = [shares[0] / max(len(simulated), 1)] * len(simulated) + [
            shares[1] / max(len(fitted), 1)
        ] * len(fitted)
        return _SweepBatches(
            simulated + fitted,
            np.array(weights) / sum(weights),
            self.batch_size,
            self.augment,
            self.coarse_fraction,
            self.coarse_steps,
            self.seed,
        )


def _add_detail(sweep: SimulatedSweep, rng: np.random.Generator) -> SimulatedSweep:
    """Add what recorded sweeps have beyond planes and white noise to the indices and intensities."""
    (x, y, z), laser, count = sweep.points.T, sweep.indices.laser, len(sweep.points)

    def sample_field(*wavelengths: float) -> np.ndarray:
        """A random smooth function of the position, with unit variance."""
        waves = (rng.normal(0, (4, 4, 2)) / wavelength for wavelength in wavelengths for _ in range(2))
        total = sum(
            np.sin(np.float32(a) * x + np.float32(b) * y + np.float32(c) * z + rng.uniform(0, 7))
            for a, b, c in waves
        )
        return total / np.sqrt(len(wavelengths))

    def sample_per_laser(deviation: float) -> np.ndarray:
        return rng.normal(0, deviation * rng.random(), sweep.layout.laser_count)[laser]

    step = sweep.layout.range_step_um * 1e-6
    distance, is_rough = sweep.indices.range * step, sample_field(8, 25) > rng.uniform(-0.3, 1.2)
    relief = 0.03 * rng.random() * sample_field(5, 15) + 0.12 * (
        sample_field(12, 40) > 0.5
    )  # slopes and curbs
    relief += (
        is_rough * rng.uniform(0.003, 0.05) * (rng.exponential(1, count) + sample_field(0.3, 1))
    )  # grass
    detail = 0.1 * rng.random() * sample_field(0.7, 2, 5) + 0.3 * rng.random() * (sample_field(1.5, 4) > 0.8)
    is_ground = z < np.median(z[laser == laser.max()]) + 0.02 * distance + 0.05
    distance += np.where(is_ground, -relief * distance / np.maximum(-z, 0.5), detail)
    noise = rng.normal(size=count) + rng.uniform(0, 1.5) * sample_field(0.05, 0.15)
    distance += sample_per_laser(0.025) + noise * sample_per_laser(0.012)
    gain = np.exp(0.3 * sample_field(1, 6) + sample_per_laser(0.3) + 0.3 * is_rough * rng.normal(size=count))
    intensity = sweep.intensity * gain * rng.uniform(0.2, 1)
    intensity[intensity < rng.uniform(-10, 15)] = 0
    indices = replace(sweep.indices, range=np.rint(np.maximum(distance, 0.3) / step).astype(np.int32))
    return replace(sweep, indices=indices, intensity=np.rint(intensity.clip(0, 255)).astype(np.uint8))


def _select_fitted_rows(
    indices: SweepIndices, layout: RingLayout, attributes: dict[str, np.ndarray]
) -> TrainingSweep:
    rows = indices.row_class == FITTED
    mapped = next(filter(None, (map_intensity(name, column) for name, column in attributes.items())), None)
    intensity = mapped.integers[rows].astype(np.int32) if mapped else None
    return TrainingSweep(layout, indices.laser[rows], indices.azimuth[rows], indices.range[rows], intensity)


@dataclass(frozen=True)
class _SweepBatches(Dataset):
    """Batch n depends only on the seed and n."""

    sweeps: list[TrainingSweep]
    probabilities: np.ndarray
    batch_size: int
    augment: bool
    coarse_fraction: float
    coarse_steps: list[float]
    seed: int

    def __getitem__(self, index: int) -> list[TrainingSweep]:
        rng = np.random.default_rng([self.seed, index])
        batch = []
        for position, choice in enumerate(
            rng.choice(len(self.sweeps), self.batch_size, p=self.probabilities)
        ):
            sweep = (
                _reverse_rows(self.sweeps[choice])
                if self.augment and rng.random() < 0.5
                else self.sweeps[choice]
            )
            quantile = (
                position + rng.random()
            ) / self.batch_size  # stratified, so every batch has every step
            if quantile < self.coarse_fraction:
                low, high = self.coarse_steps
                sweep = _requantize_ranges(sweep, low * (high / low) ** (quantile / self.coarse_fraction))
            batch.append(sweep)
        return batch


def _reverse_rows(sweep: TrainingSweep) -> TrainingSweep:
    laser, azimuth, ranges = (column[::-1].copy() for column in (sweep.laser, sweep.azimuth, sweep.range))
    return TrainingSweep(
        sweep.layout, laser, azimuth, ranges, None if sweep.intensity is None else sweep.intensity[::-1]
    )


def _requantize_ranges(sweep: TrainingSweep, step: float) -> TrainingSweep:
    """Return the sweep with a range `step` in metres, as bounded-error coding sees it."""
    ratio = min(sweep.layout.range_step_um * 1e-6 / step, 1)
    layout = replace(sweep.layout, parallax=(sweep.layout.parallax * ratio).astype(np.int64))
    return replace(sweep, layout=layout, range=np.rint(sweep.range * ratio).astype(np.int32))
