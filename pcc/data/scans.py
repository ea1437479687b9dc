"""The choices of `data=` that yield uncropped scans, for codecs that model an octree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pcc.attributes.learned import attach_attributes, select_learned_attributes
from pcc.cloud import PointCloud
from pcc.data.modules import BaseDataModule, DirectoryDataModule
from pcc.data.sources import Source, get_file_identity, read_finite_cloud
from pcc.data.splits import split_files
from pcc.data.synthetic.sweeps import simulate_sweep
from pcc.errors import FormatError, PccError, prefix_errors
from pcc.geometry.grid import Voxels, voxelise
from pcc.geometry.search import compute_neighbor_distances
from pcc.io import CLOUD_SUFFIXES, find_files

_KITTI_TRAINING = range(11)  # sequences 11 to 21 are the usual test set
_SIMULATED_AZIMUTH_COUNT = 2000


@dataclass(frozen=True)
class ScanAugmentation:
    """The settings that turn a scan into training samples. conf/data/base/scans.yaml explains them."""

    steps: Sequence[float]
    rotation_probability: float
    is_step_relative: bool
    sensor_augmentation_probability: float
    max_voxels: int | None

    @classmethod
    def pop_from_settings(cls, settings: dict[str, Any]) -> "ScanAugmentation":
        """Remove the config keys of the augmentation from `settings`, and return them as an instance."""
        keys = "turn", "relative", "varied", "most_voxels"
        return cls(list(settings.pop("steps")), *map(settings.pop, keys))


@dataclass(frozen=True)
class ScanSource:
    """A scan, which is augmented and voxelized anew for each sample."""

    name: str
    scan_id: str  # identifies the scan itself
    load_cloud: Callable[[], PointCloud]
    augmentation: ScanAugmentation
    attribute_dtypes: Mapping[str, str] = field(default_factory=dict)  # the attributes that samples keep

    @property
    def identity(self) -> str:
        return f"{self.scan_id} {self.augmentation}"

    def sample_crops(self, count: int, size: int | None, rng: np.random.Generator) -> list[Voxels]:
        """Return `count` copies of the scan, each rotated about z and voxelized with a random step."""
        augmentation = self.augmentation
        if size is not None or not 0 < augmentation.steps[0] <= augmentation.steps[1]:
            raise PccError(
                "scans are not cropped: data.crop_size must be null, and data.steps a positive range"
            )
        cloud, crops = self.load_cloud(), []
        with prefix_errors(self.name):
            scan = PointCloud(cloud.xyz, select_learned_attributes(cloud.attributes, self.attribute_dtypes))
        step_unit = _measure_point_spacing(scan.xyz) if augmentation.is_step_relative else 1
        rotation_probability = augmentation.rotation_probability
        sensor_probability = augmentation.sensor_augmentation_probability
        for _ in range(count):
            is_rotated = rotation_probability >= 1 or rng.random() < rotation_probability
            rotation = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi) if is_rotated else 0).as_matrix()
            step = step_unit * np.exp(rng.uniform(*np.log(augmentation.steps)))
            is_other_sensor = sensor_probability and rng.random() < sensor_probability
            sample = _imitate_other_sensor(scan, rng) if is_other_sensor else scan
            xyz = np.einsum("ij,jk->ik", sample.xyz, rotation)
            with prefix_errors(self.name):
                voxels = attach_attributes(voxelise(xyz, step), xyz, sample.attributes)
            if augmentation.max_voxels and len(voxels) > augmentation.max_voxels:
                start = rng.integers(len(voxels) - augmentation.max_voxels)
                voxels = voxels.select_rows(np.arange(start, start + augmentation.max_voxels))
            crops.append(voxels)
        return crops


def _measure_point_spacing(xyz: np.ndarray) -> float:
    distinct = np.unique(xyz, axis=0)
    queries = distinct[:: len(distinct) // 1000 + 1]
    return float(np.median(compute_neighbor_distances(queries, distinct, rank=2)))


def _imitate_other_sensor(scan: PointCloud, rng: np.random.Generator) -> PointCloud:
    """Subsample the azimuths and, for a scan stored ring by ring, the rings. Also change the elevations."""
    xyz = scan.xyz
    rows = np.arange(0, len(xyz), rng.integers(1, 3))
    rows = rows[rows // max(len(xyz) // 64, 1) % rng.integers(1, 4) == 0]
    augmented = xyz[rows] * [1, 1, rng.uniform(0.8, 1.8)] - [0, 0, rng.uniform(0, 0.2)]
    if rng.random() < 0.5:  # adds rings above the horizon
        augmented[:, 2] += rng.uniform(0, 0.25) * np.hypot(augmented[:, 0], augmented[:, 1])
    return PointCloud(augmented, scan.select(rows).attributes)


class SyntheticSweepDataModule(BaseDataModule):
    """`data=sweeps`: `sweeps` simulated LiDAR sweeps, each with `azimuths` firings per laser."""

    supports_uncropped = True

    def __init__(self, sweeps: int, azimuths: int, step: float, **settings: Any) -> None:
        self.augmentation = ScanAugmentation.pop_from_settings(settings)
        super().__init__(**settings)
        self.sweeps, self.azimuths, self.step = sweeps, azimuths, step

    @cached_property
    def sources(self) -> tuple[Sequence[Source], Sequence[Source]]:
        return (
            _create_simulated_sources(0, self.sweeps, self.azimuths, self.augmentation),
            _create_simulated_sources(1, 16, self.azimuths, self.augmentation),
        )


def _create_simulated_sources(
    split: int, count: int, azimuth_count: int, augmentation: ScanAugmentation
) -> list[Source]:
    def load_sweep(index: int) -> PointCloud:
        return PointCloud(simulate_sweep(np.random.default_rng([split, index]), azimuth_count))

    return [
        ScanSource(
            f"sweep{index}",
            f"sweep {split} {index} {azimuth_count}",
            partial(load_sweep, index),
            augmentation,
        )
        for index in range(count)
    ]


class ScanDataModule(DirectoryDataModule):
    """`data=lidar`: scan files. conf/data/base/scans.yaml explains the arguments."""

    suffixes: Sequence[str] = CLOUD_SUFFIXES
    supports_uncropped = True
    supports_attributes = True

    def __init__(self, step: float, simulated_sweeps: int = 0, **settings: Any) -> None:
        """`simulated_sweeps` adds that many simulated sweeps to the training files."""
        self.augmentation = ScanAugmentation.pop_from_settings(settings)
        super().__init__(**settings)
        self.step, self.simulated_sweeps = step, simulated_sweeps

    @cached_property
    def sources(self) -> tuple[Sequence[Source], Sequence[Source]]:
        if self.simulated_sweeps and self.attribute_dtypes:
            raise PccError("simulated sweeps have no attributes to learn; set data.simulated_sweeps=0")
        training, validation = super().sources
        simulated = _create_simulated_sources(
            0, self.simulated_sweeps, _SIMULATED_AZIMUTH_COUNT, self.augmentation
        )
        return [*training, *simulated], validation

    def create_source(self, name: str, path: Path) -> Source:
        return ScanSource(
            name,
            get_file_identity(path),
            partial(read_finite_cloud, path),
            self.augmentation,
            self.attribute_dtypes,
        )


class KittiDataModule(ScanDataModule):
    """`data=kitti`: the odometry layout, [sequences/]NN/velodyne/*.bin. `val_sequences` are held out."""

    def __init__(self, val_sequences: Sequence[int | str], **settings: Any) -> None:
        super().__init__(val_root=None, val_fraction=0, **settings)
        self.val_sequences = {int(sequence) for sequence in val_sequences}

    def list_split_files(self) -> tuple[list[Path], list[Path]]:
        sequences = {
            path: int(path.parent.parent.name)
            for path in find_files(self.root, [".bin"])
            if path.parent.name == "velodyne" and path.parent.parent.name.isdecimal()
        }
        training = [
            path
            for path, sequence in sequences.items()
            if sequence in _KITTI_TRAINING and sequence not in self.val_sequences
        ]
        if not training:
            raise FormatError(
                f"{self.root}: no training sweeps in sequences/00/velodyne to sequences/10/velodyne"
            )
        return training, [path for path, sequence in sequences.items() if sequence in self.val_sequences]


class ScanNetDataModule(ScanDataModule):
    """`data=scannet`: sceneNNNN_MM/*.ply. The scans MM of one scene NNNN are in the same split."""

    def __init__(self, ending: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.suffixes = [ending]

    def list_split_files(self) -> tuple[list[Path], list[Path]]:
        return split_files(
            self.root, self.suffixes, self.val_root, self.val_fraction, lambda path: path.name.split("_")[0]
        )
