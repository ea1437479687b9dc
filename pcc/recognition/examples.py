"""Labeled training and test shapes, either generated or read from one directory per class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pcc.data.sources import read_finite_cloud
from pcc.data.synthetic.shapes import sample_rotation
from pcc.errors import FormatError
from pcc.geometry.rasterize import Mesh, rasterize_mesh
from pcc.io import CLOUD_SUFFIXES, find_files, read
from pcc.io.mesh import MESH_SUFFIXES, read_mesh
from pcc.recognition.classes import CLASSES, generate_mesh

_GRID_SIZE = 256  # a mesh then has tens of thousands of voxels, so that a stream's header is negligible
_IS_TEST_SPLIT = {"train": False, "training": False, "test": True, "testing": True}


@dataclass(frozen=True)
class Example:
    name: str
    label: str
    is_test: bool
    load: Callable[[np.random.Generator], Mesh | np.ndarray]
    seed: tuple[int, ...]

    def load_points(self) -> np.ndarray:
        """Return a cloud unchanged, or a mesh voxelized. A test mesh is first rotated at random."""
        rng = np.random.default_rng(self.seed)
        if not isinstance(shape := self.load(rng), Mesh):
            return shape
        mesh = shape.normalize_extent()
        scale = (_GRID_SIZE / 2 - 1) / np.linalg.norm(mesh.vertices[mesh.faces], axis=-1).max()
        rotation = sample_rotation(rng) if self.is_test else np.eye(3)
        return rasterize_mesh(
            mesh.transform_vertices(np.zeros(3), scale * rotation, np.full(3, _GRID_SIZE / 2)),
            _GRID_SIZE,
            rays=1,
        )


def generate_examples(per_class: int, seed: int) -> list[Example]:
    """Return `per_class` procedural shapes of each class, drawn from `seed`. A third are test shapes."""
    return [
        Example(
            f"{class_name} {index}",
            class_name,
            index % 3 == 0,
            partial(generate_mesh, class_name),
            (seed, class_index, index),
        )
        for class_index, class_name in enumerate(CLASSES)
        for index in range(per_class)
    ]


def load_examples(root: Path, seed: int) -> list[Example]:
    """Return the examples below a directory.

    Args:
        root: Holds CLASS/train and CLASS/test, or train/CLASS and test/CLASS, or only CLASS. In the last
            layout, a random third of each class is the test set.
        seed: The seed of that split and of the test rotations.
    """
    classes: dict[str, dict[Path, bool | None]] = {}
    for path in find_files(root, sorted({*CLOUD_SUFFIXES, *MESH_SUFFIXES, ".npy"})):
        directories = path.relative_to(root).parts[:-1]
        if not (labels := [name for name in directories if name.lower() not in _IS_TEST_SPLIT]):
            raise FormatError(f"{path}: it is not in a directory named after its class")
        split_flags = (_IS_TEST_SPLIT[name.lower()] for name in directories if name.lower() in _IS_TEST_SPLIT)
        classes.setdefault(labels[0], {})[path] = next(split_flags, None)
    if len(classes) < 2:
        raise FormatError(f"{root}: recognition needs a directory for each of at least two classes")
    is_split = any(is_test is not None for files in classes.values() for is_test in files.values())
    examples = []
    for class_index, (label, files) in enumerate(classes.items()):
        random_flags = np.random.default_rng((seed, class_index)).permutation(len(files)) % 3 == 0
        test_flags = list(files.values()) if is_split else random_flags.tolist()
        if set(test_flags) != {False, True}:
            requirement = (
                "all its files in train and test directories, some in each" if is_split else "two files"
            )
            raise FormatError(f"{root}: the class {label!r} needs {requirement}")
        examples += [
            Example(str(path), label, bool(is_test), partial(_read_shape, path), (seed, class_index, index))
            for index, (path, is_test) in enumerate(zip(files, test_flags, strict=True))
        ]
    return examples


def _read_shape(path: Path, _: np.random.Generator) -> Mesh | np.ndarray:
    suffix = path.suffix.lower()
    is_mesh = suffix == ".glb" or (suffix in MESH_SUFFIXES and "faces" in read(path).unread)
    return read_mesh(path) if is_mesh else read_finite_cloud(path).xyz
