import numpy as np

from pcc.geometry.rasterize import Mesh, rasterize_mesh


def test_rasterize_mesh_is_watertight_and_thickens_with_rays():
    corners = np.array([[-50, -50], [50, -50], [0, 90.0]])
    mesh = Mesh(np.column_stack([corners, corners @ [0.3, 0.4] + 2.1]), np.array([[0, 1, 2]]))
    thin, thick = rasterize_mesh(mesh, 16, rays=1), rasterize_mesh(mesh, 16, rays=4)
    assert len(thin) == len(np.unique(thin[:, :2], axis=0)) == 256
    assert len(thick) > 1.3 * len(thin)
    assert np.abs((thick + 0.5) @ [0.3, 0.4, -1] + 2.1).max() <= 0.85
