"""Voxelization of triangle meshes."""

from dataclasses import dataclass

import numpy as np

from pcc.geometry.morton import compute_bounds, morton_unique
from pcc.jit import jit_cached


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # (V, 3) float64
    faces: np.ndarray  # (F, 3) int64

    def compute_areas(self) -> np.ndarray:
        """Return the (F,) area of each face."""
        a, b, c = self.vertices[self.faces].transpose(1, 0, 2)
        return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2

    def normalize_extent(self) -> "Mesh":
        """Return the mesh centered on the origin and scaled to a longest side of 1."""
        low, high = compute_bounds(self.vertices[self.faces.ravel()])
        return Mesh((self.vertices - (low + high) / 2) / (high - low).max(), self.faces)

    def transform_vertices(self, center: np.ndarray, matrix: np.ndarray, offset: np.ndarray) -> "Mesh":
        """Return the mesh with the vertices (vertices - center) @ matrix + offset."""
        return Mesh(_transform_points(self.vertices, center, matrix, offset), self.faces)


@jit_cached(nogil=True)
def _transform_points(
    xyz: np.ndarray, center: np.ndarray, matrix: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    transformed = np.empty_like(xyz)
    for row in range(len(xyz)):
        x, y, z = xyz[row, 0] - center[0], xyz[row, 1] - center[1], xyz[row, 2] - center[2]
        for axis in range(3):
            transformed[row, axis] = (
                x * matrix[0, axis] + y * matrix[1, axis] + z * matrix[2, axis] + offset[axis]
            )
    return transformed


def rasterize_mesh(mesh: Mesh, size: int, rays: int) -> np.ndarray:
    """Return the voxels in which axis-parallel rays intersect the mesh, in Morton order.

    Args:
        mesh: The mesh, in voxel units.
        size: The side of the grid. Voxels outside [0, size)^3 are omitted.
        rays: The number of rays along each side of a voxel face. One gives the thinnest closed surface, and
            more approach every voxel that the surface touches. Captured clouds lie between the two, so
            training varies it.
    """
    return morton_unique(_cast_rays(mesh.vertices, mesh.faces, size, rays))


@jit_cached(nogil=True)
def _cast_rays(vertices: np.ndarray, faces: np.ndarray, size: int, rays: int) -> np.ndarray:
    occupied = np.zeros((size, size, size), np.bool_)
    voxel, hits = np.empty(3, np.int64), []
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        is_outside = False
        for axis in range(3):
            corners = vertices[a, axis], vertices[b, axis], vertices[c, axis]
            is_outside |= max(corners) < 0 or min(corners) >= size
        if is_outside:
            continue
        for w in range(3):
            u, v = (w + 1) % 3, (w + 2) % 3
            # In these units the rays pass through integer (u, v).
            au, bu, cu = vertices[a, u] * rays - 0.5, vertices[b, u] * rays - 0.5, vertices[c, u] * rays - 0.5
            av, bv, cv = vertices[a, v] * rays - 0.5, vertices[b, v] * rays - 0.5, vertices[c, v] * rays - 0.5
            area = (bu - au) * (cv - av) - (cu - au) * (bv - av)
            if area == 0:
                continue
            for i in _compute_ray_range(au, bu, cu, size * rays):
                for j in _compute_ray_range(av, bv, cv, size * rays):
                    s = ((i - au) * (cv - av) - (cu - au) * (j - av)) / area
                    t = ((bu - au) * (j - av) - (i - au) * (bv - av)) / area
                    if min(s, t, 1 - s - t) < -1e-9:
                        continue
                    depth = (1 - s - t) * vertices[a, w] + s * vertices[b, w] + t * vertices[c, w]
                    if 0 <= depth < size:
                        voxel[u], voxel[v], voxel[w] = i // rays, j // rays, int(depth)
                        if not occupied[voxel[0], voxel[1], voxel[2]]:
                            occupied[voxel[0], voxel[1], voxel[2]] = True
                            hits.append((voxel[0], voxel[1], voxel[2]))
    xyz = np.empty((len(hits), 3), np.int64)
    for row, hit in enumerate(hits):
        xyz[row] = hit
    return xyz


@jit_cached(nogil=True)
def _compute_ray_range(a: float, b: float, c: float, limit: int) -> range:
    return range(max(0, int(np.ceil(min(a, b, c)))), min(limit, int(np.floor(max(a, b, c))) + 1))
