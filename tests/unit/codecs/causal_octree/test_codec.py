import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcc
from pcc.bitstream.primitives import encode_varints
from pcc.codecs.causal_octree.shipped import (
    EFFORTS,
    load_pretrained,
)
from pcc.geometry.grid import Grid, Voxels
from pcc.geometry.morton import morton_unique
from pcc.testing import same_points, sphere
from tests.helpers.causal_octree import (
    MODEL_NAMES,
    create_surface,
    create_sweep,
    draw_cloud,
    override_adaptation,
)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if "best" in name else name for name in MODEL_NAMES]
)
@given(draw_cloud(), st.sampled_from([0, -1000, 2**31, -(2**52)]))
def test_codec_round_trips_any_cloud(name, xyz, origin):
    codec, grid = load_pretrained(name).codec, Grid(1, (origin, -origin, origin))
    assert np.array_equal(codec.decode(codec.encode(Voxels(xyz, grid)), grid), xyz)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_codec_compresses_solid_cube(name):
    xyz = np.indices((32, 32, 32)).reshape(3, -1).T
    data = pcc.encode(xyz, model=name, reorder=True)
    assert same_points(pcc.decode(data).xyz, xyz)
    assert 8 * len(data) / len(xyz) < 1


@pytest.mark.slow
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stream_is_independent_of_thread_count(name):
    model, xyz = (
        override_adaptation(name, lanes=3),
        create_surface() if "surface" in name else np.rint(create_sweep() * 40),
    )
    single_threaded, multi_threaded = (
        pcc.encode(xyz, model=model, step=1, threads=threads) for threads in (1, 2)
    )
    assert single_threaded == multi_threaded
    assert same_points(pcc.decode(single_threaded, model=model).xyz, xyz)


@pytest.mark.slow
def test_best_effort_is_smaller_than_fast():
    for xyz, step in ((create_surface(), 1), (create_sweep(), 0.016)):
        assert len(pcc.encode(xyz, step=step, effort="best")) < len(pcc.encode(xyz, step=step))


@pytest.mark.slow
@pytest.mark.parametrize("effort", EFFORTS)
def test_adaptation_reduces_rate_on_unseen_distribution(effort):
    xyz, name = create_surface()[create_surface().sum(axis=1) % 2 == 0], f"causal_octree-surface-{effort}"
    frozen, adapted = (
        len(pcc.encode(xyz, model=model, step=1)) for model in (override_adaptation(name, rates=[1e-7]), name)
    )
    assert adapted < 0.7 * frozen


def test_isolated_nodes_bypass_network_at_raw_cost():
    xyz = morton_unique(np.random.default_rng(0).integers(2**32, size=(4096, 3)))
    codec = override_adaptation("causal_octree-scan-fast").codec
    assert 8 * len(codec.encode(Voxels(xyz))["geometry"]) / len(xyz) < 1.05 * (96 - 12 + 1.44)
    assert codec.evaluated_node_counts["coder"] < 12 * len(xyz)
    assert 8 * len(codec.encode(Voxels(xyz >> 10 << 10))["geometry"]) / len(xyz) < 1.1 * (66 - 12 + 1.44)


@pytest.mark.parametrize("name", MODEL_NAMES[::2])
@given(st.binary(max_size=40), st.binary(max_size=20), st.integers(0, 2))
def test_decode_rejects_noise_or_bounds_output(name, noise, refinement, predicted):
    parts = {"geometry": encode_varints([100, 9, predicted, 1]) + noise, "refinement": refinement}
    try:
        assert 0 < len(load_pretrained(name).codec.decode(parts, Grid())) <= 100 * 8**predicted
    except pcc.PccError as error:
        assert "octree" in str(error) or "truncated" in str(error) or "predictor" in str(error)


@pytest.mark.parametrize(
    "change", [{"widths": [50, 64]}, {"widths": [64, 64]}, {"contexts": {"size": 9}}, {"predictor": None}]
)
def test_codec_rejects_settings_that_mismatch_weights(change):
    model = load_pretrained("causal_octree-surface-fast")
    with pytest.raises(pcc.ModelError, match="do not fit"):
        pcc.encode(sphere(3), model=dataclasses.replace(model, settings=model.settings | change), step=1)
