import numpy as np
from hypothesis import strategies as st


@st.composite
def grid_clouds(draw):
    """Generate clouds on a grid, with many ties and duplicates and exact distances. Some have outliers."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.sampled_from([1, 2, 33, 500]))
    sides = [draw(st.sampled_from([1, 4, 30])) for _ in "xyz"]
    return rng.integers(0, sides, (count, 3)) + (rng.random((count, 1)) < 0.03) * draw(
        st.sampled_from([0.0, -1e4])
    )


def compute_squared_distances(queries, points):
    return np.square(queries[:, None] - points).sum(axis=2)
