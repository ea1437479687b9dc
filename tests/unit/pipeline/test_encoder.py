"""Whole clouds through the encoder: lossless defaults and row order."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pcc
from pcc.data.synthetic.sweeps import simulate_sweep
from pcc.testing import sphere
from tests.helpers.colored_clouds import (
    create_colored_cloud,
    get_schema,
    pack_rows,
)

TYPES = ["?", "u1", "i2", ">u2", "i4", "i8", "u8", "f2", "f4", ">f4", "f8", "c8", "S3", "U2", "M8[ns]"]


@st.composite
def draw_cloud(draw):
    count, names = draw(st.integers(0, 30)), st.sampled_from(["red", "green", "blue", "rgb", "größe", "a b"])
    xyz = draw(arrays.arrays(st.sampled_from(["f4", "f8", "f2", "u1", "i4", "i8", "u8"]), (count, 3)))
    values = arrays.arrays(st.sampled_from(TYPES), st.sampled_from([(count,), (count, 3), (count, 2, 0)]))
    return pcc.PointCloud(xyz, draw(st.dictionaries(names, values, max_size=4)))


@pytest.mark.parametrize("model", [None, "causal_octree-scan-fast"])
@given(draw_cloud())
def test_encode_default_is_lossless(model, cloud):
    decoded = pcc.decode(pcc.encode(cloud, model=model))
    assert (get_schema(decoded), pack_rows(decoded)) == (get_schema(cloud), pack_rows(cloud))
    decoded = pcc.decode(pcc.encode(cloud, model=model, reorder=True))
    assert (get_schema(decoded), sorted(pack_rows(decoded))) == (get_schema(cloud), sorted(pack_rows(cloud)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_encode_preserves_any_bit_pattern(dtype):
    xyz = np.frombuffer(np.random.default_rng(0).bytes(24 * 3000), dtype).reshape(-1, 3)
    cloud = pcc.PointCloud(xyz, {"rgb": xyz[:, 0], "few": xyz[np.arange(len(xyz)) % 300, 1]})
    assert pack_rows(pcc.decode(pcc.encode(cloud))) == pack_rows(cloud)


def test_octree_preserves_duplicates_and_non_finite_rows():
    xyz = np.concatenate([sphere(20), sphere(20)[::7]]).astype("f4") - 20
    xyz[5], xyz[90, 1], xyz[200:205] = np.nan, -0.0, np.inf
    cloud = pcc.PointCloud(xyz, {"row": np.arange(len(xyz))})
    data = pcc.encode(cloud)
    assert {"geometry", "duplicates", "order"} <= set(pcc.info(data)["parts"])
    assert pack_rows(pcc.decode(data)) == pack_rows(cloud)
    assert sorted(pack_rows(pcc.decode(pcc.encode(cloud, reorder=True)))) == sorted(pack_rows(cloud))
    assert len(pcc.decode(pcc.encode(cloud, drop="nonfinite,row"))) == len(xyz) - 6


@pytest.mark.parametrize(
    "keys",
    [
        lambda x, y, z: (z, y, x),
        lambda x, y, z: (x, -z, y),
        lambda x, y, z: (z, y, x, z >> 4, y >> 4, x >> 4),
        lambda x, y, z: [axis >> bit_position & 1 for bit_position in range(8) for axis in (z, y, x)],
    ],
)
def test_order_of_sorted_file_takes_under_30_bytes(keys):
    xyz = sphere(30) + np.array([5, 100, 37])
    xyz = xyz[np.lexsort(keys(*xyz.T))]
    data = pcc.encode(xyz)
    assert pcc.info(data)["parts"]["order"] < 30
    assert np.array_equal(pcc.decode(data).xyz, xyz)


def test_order_of_shuffled_file_is_near_entropy():
    xyz = np.random.default_rng(0).permutation(sphere(30))
    data = pcc.encode(xyz)
    assert 8 * pcc.info(data)["parts"]["order"] / len(xyz) < 1.1 * np.log2(len(xyz) / np.e)
    assert np.array_equal(pcc.decode(data).xyz, xyz)


def test_predictive_geometry_is_near_unordered_octree_size():
    xyz = simulate_sweep(np.random.default_rng(0), 600).round(3)
    assert len(pcc.encode(xyz)) < 1.1 * len(pcc.encode(xyz, step=0.001))


def test_reorder_keeps_metadata_except_shape():
    cloud = pcc.PointCloud(np.eye(3), metadata={"shape": [1, 3], "site": "Zürich"})
    assert pcc.decode(pcc.encode(cloud)).metadata == cloud.metadata
    assert pcc.decode(pcc.encode(cloud, reorder=True)).metadata == {"site": "Zürich"}


@pytest.mark.slow
def test_stream_is_independent_of_thread_count():
    cloud = create_colored_cloud(sphere(75))
    single_threaded, multi_threaded = (pcc.encode(cloud, threads=threads) for threads in (1, 2))
    assert single_threaded == multi_threaded
    assert np.array_equal(pcc.decode(single_threaded).attributes["blue"], cloud.attributes["blue"])
