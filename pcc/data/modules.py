"""The base data modules, and the choices of `data=` that yield cubic crops of surfaces."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from pcc.data.cache import CropCache, load_file_hashes
from pcc.data.sources import CloudSource, MeshSampling, MeshSource, Source, get_file_identity
from pcc.data.splits import split_files
from pcc.data.synthetic.shapes import generate_shape
from pcc.errors import PccError
from pcc.geometry.grid import Voxels
from pcc.io import CLOUD_SUFFIXES
from pcc.io.mesh import MESH_SUFFIXES, read_mesh


class CropBatches(Dataset):
    """Batch n depends only on the seed and n, so a resumed run sees the same data as an uninterrupted one."""

    def __init__(
        self, crops: CropCache, batch_size: int, crop_size: int | None, augment: bool, seed: int
    ) -> None:
        self.crops, self.batch_size, self.crop_size = crops, batch_size, crop_size
        self.augment, self.seed = augment, seed

    def __getitem__(self, batch_index: int) -> list[Voxels]:
        rng = np.random.default_rng([self.seed, batch_index])
        batch = []
        for crop_index in rng.integers(len(self.crops), size=self.batch_size):
            crop = self.crops[crop_index]
            if self.augment and self.crop_size:  # one of the cube's 48 symmetries
                xyz = np.abs(crop.xyz[:, rng.permutation(3)] - rng.integers(2, size=3) * (self.crop_size - 1))
                crop = crop.move_to(xyz)
            batch.append(crop)
        return batch


class BaseDataModule(LightningDataModule):
    """An infinite sequence of batches of crops. A subclass provides `sources`.

    Args:
        crops: The number of crops to sample and cache.
        crop_size: The side of a crop in voxels, or None for uncropped scans.
        min_points: Crops with fewer voxels are discarded.
        batch_size: The number of crops per batch and device.
        augment: Whether each draw applies a random symmetry of the cube.
        workers: The number of loader processes.
        seed: Determines the contents of every batch.
    """

    step: float | None = None  # the quantization step of validation clouds
    supports_uncropped = False
    supports_attributes = False  # whether its sources can have attributes

    def __init__(
        self,
        crops: int,
        crop_size: int | None,
        min_points: int,
        batch_size: int,
        augment: bool,
        workers: int,
        seed: int,
    ) -> None:
        super().__init__()
        if min(crops, batch_size) < 1 or not (
            self.supports_uncropped if crop_size is None else 1 <= crop_size <= 512
        ):
            raise PccError(
                "data.crops and data.batch_size must be at least 1, and data.crop_size from 1 to 512"
            )
        self.crops, self.crop_size, self.min_points = crops, crop_size, min_points
        self.batch_size, self.augment, self.workers, self.seed = batch_size, augment, workers, seed
        self.attribute_dtypes: Mapping[str, str] = {}

    def request_attributes(self, dtypes: Mapping[str, str]) -> None:
        """Give every crop the attributes `dtypes`, which are a codec's `learned_attributes`."""
        if not self.supports_attributes:
            raise PccError(
                f"the codec learns {', '.join(dtypes)}, which this data set does not have; "
                "use point cloud files, such as data=clouds or data=lidar"
            )
        self.attribute_dtypes = dtypes

    @cached_property
    def sources(self) -> tuple[Sequence[Source], Sequence[Source]]:
        """The training sources and the validation sources."""
        raise NotImplementedError

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        """The SHA-256 of each training and validation file. Generated data has none."""
        return {}

    def prepare_data(self) -> None:
        self.create_batches()
        _ = self.file_hashes  # hash the files as they were cropped, in case they change during the run

    def create_batches(self) -> Dataset:
        """Return a data set whose item n is batch n."""
        crops = CropCache(self.sources[0], self.crops, self.crop_size, self.min_points, self.attribute_dtypes)
        return CropBatches(crops, self.batch_size, self.crop_size, self.augment, self.seed)

    def train_dataloader(self) -> DataLoader:
        trainer: Any = self.trainer
        return DataLoader(
            trainer.lightning_module.create_training_batches(self.create_batches()),
            batch_size=None,
            sampler=_BatchIndexSampler(trainer),
            collate_fn=list,
            num_workers=self.workers,
            # Numba's thread pool does not survive a fork.
            multiprocessing_context="spawn" if self.workers else None,
        )

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # each codec builds its own tensors from the voxels


class _BatchIndexSampler:
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer

    def __iter__(self) -> Iterator[int]:
        trainer = self.trainer
        completed_batches = trainer.global_step * trainer.accumulate_grad_batches
        return itertools.count(
            completed_batches * trainer.world_size + trainer.global_rank, trainer.world_size
        )


class SyntheticShapeDataModule(BaseDataModule):
    """`data=shapes`: crops of procedural meshes. conf/data/shapes.yaml lists the arguments."""

    def __init__(
        self,
        shapes: int,
        areas: Sequence[float],
        rays: Sequence[int],
        val_area: float,
        resampled: float,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.shapes, self.sampling = shapes, MeshSampling(list(areas), list(rays), val_area, resampled)

    @cached_property
    def sources(self) -> tuple[Sequence[Source], Sequence[Source]]:
        def create_shape_source(split: int, index: int) -> Source:
            def load_mesh() -> Any:
                return generate_shape(np.random.default_rng([split, index]))

            return MeshSource(f"shape{index}", f"shape {split} {index}", load_mesh, self.sampling)

        return [create_shape_source(0, index) for index in range(self.shapes)], [
            create_shape_source(1, index) for index in range(16)
        ]


class DirectoryDataModule(BaseDataModule):
    """The base of data modules that read files below `root`. `split_files` explains the arguments."""

    suffixes: Sequence[str]

    def __init__(self, root: str, val_root: str | None, val_fraction: float, **settings: Any) -> None:
        super().__init__(**settings)
        self.root, self.val_fraction = Path(str(root)).expanduser(), val_fraction
        self.val_root = None if val_root is None else Path(str(val_root)).expanduser()

    def create_source(self, name: str, path: Path) -> Source:
        raise NotImplementedError

    def list_split_files(self) -> tuple[list[Path], list[Path]]:
        return split_files(self.root, self.suffixes, self.val_root, self.val_fraction)

    @cached_property
    def _files(self) -> list[dict[str, Path]]:
        """The training files and the validation files, keyed by their paths relative to their root."""
        return [
            {path.relative_to(root).as_posix(): path for path in paths}
            for root, paths in zip(
                (self.root, self.val_root or self.root), self.list_split_files(), strict=True
            )
        ]

    @cached_property
    def sources(self) -> tuple[Sequence[Source], Sequence[Source]]:
        training, validation = (
            list(itertools.starmap(self.create_source, files.items())) for files in self._files
        )
        return training, validation

    @cached_property
    def file_hashes(self) -> dict[str, str]:
        training, validation = self._files
        prefix = "val_root:" if self.val_root else ""
        files = training | {prefix + name: path for name, path in validation.items()}
        return dict(zip(files, load_file_hashes(list(files.values())), strict=True))


class MeshDataModule(DirectoryDataModule):
    """`data=meshes`: crops of mesh files. conf/data/base/surfaces.yaml explains the arguments."""

    suffixes = MESH_SUFFIXES

    def __init__(
        self, areas: Sequence[float], rays: Sequence[int], val_area: float, resampled: float, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.sampling = MeshSampling(list(areas), list(rays), val_area, resampled)

    def create_source(self, name: str, path: Path) -> Source:
        return MeshSource(name, get_file_identity(path), partial(read_mesh, path), self.sampling)


class PointCloudDataModule(DirectoryDataModule):
    """`data=clouds`: crops of point cloud files, voxelized with the quantization `step`."""

    suffixes: Sequence[str] = CLOUD_SUFFIXES
    supports_attributes = True

    def __init__(self, step: float | None, **settings: Any) -> None:
        super().__init__(**settings)
        self.step = step

    def create_source(self, name: str, path: Path) -> Source:
        return CloudSource(name, path, self.step, self.attribute_dtypes)
