"""Data sources: one mesh or point cloud, which yields training crops or a validation cloud."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pcc.attributes.learned import attach_attributes, select_learned_attributes
from pcc.cloud import PointCloud
from pcc.data.synthetic.shapes import sample_rotation
from pcc.errors import prefix_errors
from pcc.geometry.density import choose_default_step, label_distant_clusters
from pcc.geometry.grid import Voxels, voxelise
from pcc.geometry.morton import compute_bounds, morton_unique
from pcc.geometry.rasterize import Mesh, rasterize_mesh
from pcc.io import read
from pcc.io.ros.bags import get_stored_path

_VALIDATION_SIDE = 512


class Source(Protocol):
    """One mesh, point cloud or scan of a data set."""

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str:
        """A cache key that changes whenever the crops would."""

    def sample_crops(self, count: int, size: Any, rng: np.random.Generator) -> list[Voxels]:
        """Return `count` crops in [0, size)^3 around random surface points, or uncropped without `size`."""

    def load_cloud(self) -> PointCloud: ...


def get_file_identity(path: Path) -> str:
    """Return a cache key from the resolved path, size and modification time of `path`."""
    status = get_stored_path(path).stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


@dataclass(frozen=True)
class MeshSampling:
    """The settings of mesh voxelization. conf/data/base/surfaces.yaml explains each field."""

    areas: Sequence[float]
    rays: Sequence[int]
    val_area: float
    resampled: float


@dataclass(frozen=True)
class MeshSource:
    """A mesh, which is rotated, scaled and voxelized anew for each crop."""

    name: str
    mesh_id: str  # identifies the mesh itself
    load: Callable[[], Mesh]
    sampling: MeshSampling

    @property
    def identity(self) -> str:
        return f"{self.mesh_id} {self.sampling.areas} {self.sampling.rays} {self.sampling.resampled}"

    def sample_crops(self, count: int, size: int, rng: np.random.Generator) -> list[Voxels]:
        mesh = self.load().normalize_extent()
        areas = mesh.compute_areas()
        crops = []
        total_area = areas.sum()
        for face in rng.choice(len(areas), count, p=areas / total_area):
            center = rng.dirichlet(np.ones(3)) @ mesh.vertices[mesh.faces[face]]
            scale = np.sqrt(np.exp(rng.uniform(*np.log(self.sampling.areas))) / total_area)
            offset = size * rng.uniform(0.35, 0.65, 3)
            transformed = mesh.transform_vertices(center, scale * sample_rotation(rng), offset)
            if self.sampling.resampled and rng.random() < self.sampling.resampled:
                crops.append(Voxels(_resample_mesh(transformed, size, rng)))
            else:
                crops.append(Voxels(rasterize_mesh(transformed, size, int(rng.choice(self.sampling.rays)))))
        return crops

    def load_cloud(self) -> PointCloud:
        mesh = self.load().normalize_extent()
        vertices = mesh.vertices * min(
            np.sqrt(self.sampling.val_area / mesh.compute_areas().sum()), _VALIDATION_SIDE - 2
        )
        vertices += 0.5 - compute_bounds(vertices[mesh.faces.ravel()])[0]
        size = int(vertices[mesh.faces].max()) + 1
        return PointCloud(rasterize_mesh(Mesh(vertices, mesh.faces), size, max(self.sampling.rays)))


def _resample_mesh(mesh: Mesh, size: int, rng: np.random.Generator) -> np.ndarray:
    """Imitate real clouds, which are often downscaled from a finer grid or rounded from noisy samples."""
    scale = rng.uniform(1.1, 2.2)
    fine = (
        rasterize_mesh(Mesh(mesh.vertices * scale, mesh.faces), int(size * scale), int(rng.integers(1, 3)))
        + 0.5
    )
    if rng.random() < 0.5:
        fine += rng.normal(0, rng.uniform(0, 0.25), fine.shape)
        fine = fine[rng.random(len(fine)) < rng.uniform(0.85, 1.1)]
    return morton_unique((fine / scale).astype(np.int64).clip(0, size - 1))


@dataclass(frozen=True)
class CloudSource:
    """A point cloud file, which is voxelized once and then cropped."""

    name: str
    path: Path
    step: float | None  # None is 1 for integer coordinates, else a 10-bit grid that ignores outliers
    attribute_dtypes: Mapping[str, str] = field(default_factory=dict)  # the attributes that crops keep

    @property
    def identity(self) -> str:
        return f"{get_file_identity(self.path)} {self.step}"

    def sample_crops(self, count: int, size: int, rng: np.random.Generator) -> list[Voxels]:
        cloud = self.load_cloud()
        with prefix_errors(self.path):
            # A no-data value such as FLT_MAX cannot share a grid with the surface.
            if not self.step and (labels := label_distant_clusters(cloud.xyz)) is not None:
                cloud = cloud.select(labels == np.bincount(labels).argmax())
            attributes = select_learned_attributes(cloud.attributes, self.attribute_dtypes)
            voxels = voxelise(cloud.xyz, self.step or choose_default_step(cloud.xyz))
        voxels = attach_attributes(voxels, cloud.xyz, attributes)
        voxels = voxels.select_rows(np.argsort(voxels.xyz[:, 0], kind="stable"))
        xyz, sorted_x = voxels.xyz, np.ascontiguousarray(voxels.xyz[:, 0])
        crops = []
        for center in xyz[rng.integers(len(xyz), size=count)]:
            corner = center - (size * rng.uniform(0.35, 0.65, 3)).astype(np.int64)
            start, stop = np.searchsorted(sorted_x, [corner[0], corner[0] + size])
            slab = xyz[start:stop] - corner
            rows = np.flatnonzero(((slab >= 0) & (slab < size)).all(axis=1))
            crops.append(voxels.select_rows(start + rows).move_to(slab[rows]))
        return crops

    def load_cloud(self) -> PointCloud:
        return read_finite_cloud(self.path)


def read_finite_cloud(path: Path) -> PointCloud:
    """Read the point cloud at `path`, without the points that have a NaN or infinite coordinate."""
    with prefix_errors(path):
        return read(path).select_finite()
