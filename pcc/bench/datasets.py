"""The input clouds of a suite: the user's files or generated shapes, prepared under a convention."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pcc.bench.legacy import compute_legacy_peak
from pcc.cloud import Names, PointCloud
from pcc.data.synthetic.shapes import generate_shape
from pcc.errors import PccError, prefix_errors, require_positive
from pcc.evaluation.conventions import get_convention
from pcc.evaluation.infer import find_named_clouds
from pcc.evaluation.sequences import find_sequence_peak
from pcc.geometry.rasterize import rasterize_mesh
from pcc.io import read, write
from pcc.io.color import create_colored_cloud, get_rgb8
from pcc.io.headerless import require_point_data
from pcc.io.ros.bags import compute_cloud_sha256, get_stored_path
from pcc.metrics import Surface
from pcc.utils.paths import create_directory

Datasets = dict[str, dict[Path, str]]  # for each data set, the name of each cloud by its path
_GENERATED_RESOLUTION = 128
_GENERATED_SEED = 20_000  # outside the seeds that training uses


@dataclass
class ReferenceCloud:
    """An input cloud. It is read lazily, so a fully cached cloud is only hashed.

    Attributes:
        name: Its label in the results.
        path: Its file.
        convention_name: A key of `CONVENTIONS`.
        columns: The column names of a file that has none.
        peak_override: The PSNR peak to use instead of the convention's.
    """

    name: str
    path: Path
    convention_name: str
    columns: Names | None = None
    peak_override: float | None = None

    def __post_init__(self) -> None:
        self.convention = get_convention(self.convention_name)
        if self.peak_override is not None:
            require_positive("the peak", self.peak_override)

    @property
    def convention_label(self) -> str:
        """Rows are comparable only if their labels are equal."""
        return self.convention_name + (f", peak {self.peak_override:g}" if self.peak_override else "")

    @cached_property
    def sha256(self) -> str:
        return compute_cloud_sha256(self.path)

    @cached_property
    def _cloud_with_attributes(self) -> PointCloud:
        with prefix_errors(self.path):
            cloud = read(self.path, self.columns)
            require_point_data(self.path, cloud, has_column_names=bool(self.columns))
            cloud = cloud.select_finite()
            return PointCloud(self.convention.prepare_reference(cloud.xyz), cloud.attributes)

    @cached_property
    def cloud(self) -> PointCloud:
        """The encoders' input: positions, and 8-bit color if the file has color."""
        return create_colored_cloud(self._cloud_with_attributes.xyz, get_rgb8(self._cloud_with_attributes))

    @cached_property
    def surface(self) -> Surface:
        return Surface(self._cloud_with_attributes)

    @cached_property
    def peak(self) -> float:
        """The first that is defined: the override, the convention's, the MPEG sequence's, the default."""
        return (
            self._get_specified_peak() or find_sequence_peak(self.name, self.cloud.xyz) or self.surface.peak
        )

    @cached_property
    def legacy_peak(self) -> float:
        """The peak that release 0.1 used for this cloud."""
        return self._get_specified_peak() or compute_legacy_peak(self.surface)

    def _get_specified_peak(self) -> float | None:
        compute_peak = self.convention.compute_peak
        return self.peak_override or (compute_peak(self.surface) if compute_peak else None)

    def compute_offset(self, step: float | None) -> np.ndarray | None:
        """Return the translation that aligns the convention's grid with multiples of `step`."""
        return self.convention.compute_offset(self.cloud.xyz, step)

    def compute_step(self, depth: int) -> float:
        """Return the convention's quantization step for an octree of `depth` levels."""
        return self.convention.compute_step(self.cloud.xyz, depth)


def find_datasets(inputs: dict[str, Any], output_directory: Path, cache_directory: Path) -> Datasets:
    """List the clouds of each data set.

    Args:
        inputs: Maps the name of a data set to a file, a directory or a list of them.
        output_directory: The run's directory, whose decoded clouds are not inputs.
        cache_directory: The run's result cache, whose files are not inputs.
    """
    datasets = {}
    for dataset, input_paths in inputs.items():
        names: dict[Path, str] = {}
        for input_path in map(str, input_paths if isinstance(input_paths, list) else [input_paths]):
            if not get_stored_path(Path(input_path)).exists():
                raise PccError(f"{input_path}: no such file or directory")
            for path, name in find_named_clouds(Path(input_path), output_directory).items():
                if not path.resolve().is_relative_to(cache_directory.resolve()):
                    names[path] = path.as_posix() if name in names.values() else name
        datasets[str(dataset)] = names
    return datasets


def generate_clouds(count: int, directory: Path) -> dict[Path, str]:
    """Write `count` voxelized shapes with color bands to `directory`, and return their names by path."""
    create_directory(directory)
    names = {directory / f"shape{index}.ply": f"shape{index}" for index in range(count)}
    scale, center = np.eye(3) * (_GENERATED_RESOLUTION - 2), np.full(3, (_GENERATED_RESOLUTION - 1) / 2)
    for index, path in enumerate(names):
        rng = np.random.default_rng(_GENERATED_SEED + index)
        mesh = generate_shape(rng).normalize_extent().transform_vertices(np.zeros(3), scale, center)
        xyz = rasterize_mesh(mesh, _GENERATED_RESOLUTION, 1)
        colors = (140 + 100 * np.sin(xyz @ rng.normal(0, 0.05, (3, 3)))).astype(np.uint8)
        write(path, create_colored_cloud(xyz.astype(np.float32), colors))
    return names
