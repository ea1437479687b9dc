import numpy as np
import pytest

from pcc.codecs.causal_octree.knn_context import FROM_FRAME, TO_FRAME


@pytest.mark.parametrize("frame", range(9))
def test_frame_permutes_children_invertibly(frame):
    assert sorted(TO_FRAME[frame, 1 << np.arange(8)]) == [1 << octant for octant in range(8)]
    assert np.array_equal(FROM_FRAME[frame, TO_FRAME[frame]], np.arange(256))
