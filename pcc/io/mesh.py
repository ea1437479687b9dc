"""Triangle meshes for training, read by trimesh."""

from pathlib import Path

import numpy as np

from pcc.errors import FormatError, prefix_errors
from pcc.geometry.rasterize import Mesh
from pcc.utils.format_errors import translate_errors

MESH_SUFFIXES = (".ply", ".obj", ".off", ".stl", ".glb")


def read_mesh(path: Path) -> Mesh:
    """Read the triangle mesh at `path`, which must have a finite, positive area."""
    import trimesh

    with prefix_errors(path), translate_errors("cannot read the mesh"):
        trimesh_mesh = trimesh.load_mesh(path, process=False, skip_materials=True)
        mesh = Mesh(
            np.array(trimesh_mesh.vertices, np.float64), np.array(trimesh_mesh.faces, np.int64).reshape(-1, 3)
        )
        if not (len(mesh.faces) and 0 < mesh.compute_areas().sum() < np.inf):
            raise FormatError("it has no faces with a finite area; for point clouds use data=clouds")
        return mesh
