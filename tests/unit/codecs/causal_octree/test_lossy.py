import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import pcc
from pcc.bitstream.container import Stream
from pcc.bitstream.primitives import ByteReader
from pcc.codecs.causal_octree.shipped import (
    EFFORTS,
    load_pretrained,
)
from pcc.geometry.grid import Grid, Voxels
from tests.helpers.causal_octree import (
    create_surface,
    draw_cloud,
)


@pytest.mark.slow
@pytest.mark.parametrize("effort", EFFORTS)
def test_lossy_coding_meets_rate_monotonically_without_holes(effort):
    xyz, errors = create_surface(), []
    lossless = pcc.encode(xyz, effort=effort, reorder=True)
    for fraction in (0.04, 0.1, 0.2, 0.45, 0.7, 0.95):
        data = pcc.encode(xyz, effort=effort, bpp=fraction * 8 * len(lossless) / len(xyz))
        assert 0.95 * fraction * len(lossless) <= len(data) <= fraction * len(lossless)
        decoded = pcc.decode(data).xyz
        errors.append(pcc.compare(xyz, decoded, metrics=["d1"])["d1_mse"])
        header = ByteReader(Stream.from_bytes(data).sections["geometry"])
        *_, predicted = (header.read_varint() for _ in range(3))
        assert KDTree(decoded).query(xyz, p=np.inf)[0].max() < 2**predicted <= (2 if fraction > 0.5 else 32)
        assert len(decoded) == pytest.approx(len(xyz), rel=0.02)
    assert errors == sorted(errors, reverse=True)
    assert pcc.encode(xyz, effort=effort, bpp=1.01 * 8 * len(lossless) / len(xyz)) == lossless


@pytest.mark.slow
@given(draw_cloud(), st.integers(0, 400))
def test_encode_within_meets_any_feasible_budget(xyz, budget):
    codec = load_pretrained("causal_octree-surface-fast").codec
    parts = codec.encode_within(Voxels(xyz), budget)
    assert sum(map(len, parts.values())) <= max(budget, 3 * 32 + 10)
    assert len(codec.decode(parts, Grid())) > 0
