import numpy as np
from scipy.spatial import KDTree

from pcc.codecs.causal_octree.contexts import KnnContextBuilder
from pcc.geometry import octree
from pcc.geometry.morton import morton_unique


def test_derived_neighbors_are_nearly_always_true_nearest():
    xyz = morton_unique(np.random.default_rng(0).integers([2048, 2048, 16], size=(5000, 3)))
    contexts, level = KnnContextBuilder(False, False, 16, 4, 3, 2048), octree.create_root_level()
    contexts.start_cloud(len(xyz), (0, 0, 0))
    for height, occupancy in zip(range(10, -1, -1), octree.build_occupancy_levels(xyz, 11), strict=True):
        contexts.set_level(*level, height)
        contexts.build_partition(0, len(occupancy))
        nodes, level = level[0], octree.expand_level(level[0], occupancy)
    distances = np.linalg.norm(nodes[contexts.neighbor_lists[0, :, :4]] - nodes[:, None], axis=2)
    assert np.isclose(distances, KDTree(nodes).query(nodes, k=5)[0][:, 1:]).mean() > 0.99
