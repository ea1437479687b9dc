import numpy as np
import pytest
from hypothesis import given

import pcc
from pcc.codecs.causal_octree.shipped import (
    decode_octree,
    detect_model_family,
    encode_octree,
    load_pretrained,
)
from pcc.geometry.grid import voxelise
from pcc.testing import sphere
from tests.helpers.causal_octree import (
    create_surface,
    create_sweep,
    draw_cloud,
)


@pytest.mark.slow
@given(draw_cloud())
def test_embedded_octree_round_trips(xyz):
    assert np.array_equal(decode_octree(encode_octree(xyz)), xyz)


@pytest.mark.parametrize("xyz", [sphere(14), [[-1, 0, 0]], [[1, 1, 1], [1, 1, 1]], np.empty((0, 3))])
def test_encode_octree_rejects_non_morton_order(xyz):
    with pytest.raises(pcc.PccError, match="morton_unique"):
        encode_octree(xyz)


@pytest.mark.slow
def test_model_selection_detects_family():
    ground = np.random.default_rng(0).uniform(0, 100, (20_000, 3)) * [1, 1, 0.001] + [5e5, 4e6, 0]
    for xyz, step, family in (
        (create_surface(), 1, "surface"),
        (create_sweep(), 0.001, "lidar"),
        (ground, 0.01, "scan"),
    ):
        assert detect_model_family(voxelise(xyz, step)) == family
        fingerprint = pcc.info(pcc.encode(xyz, step=step))["fingerprint"]
        assert fingerprint == load_pretrained(f"causal_octree-{family}-fast").fingerprint.hex()


def test_model_selection_prefers_surface_despite_missing_voxels():
    xyz = sphere(70)[np.random.default_rng(0).random(len(sphere(70))) > 0.02]
    sizes = {
        family: len(pcc.encode(xyz, model=f"causal_octree-{family}-fast", step=1))
        for family in ("surface", "scan")
    }
    assert detect_model_family(voxelise(xyz, 1)) == min(sizes, key=sizes.get) == "surface"


@pytest.mark.slow
def test_model_selection_for_rough_surface_depends_on_lossy():
    xyz = create_surface()[np.random.default_rng(0).random(len(create_surface())) < 0.7]
    lossless = pcc.info(pcc.encode(xyz, reorder=True))
    assert lossless["fingerprint"] == load_pretrained("causal_octree-scan-fast").fingerprint.hex()
    assert "refinement" in pcc.info(pcc.encode(xyz, bpp=lossless["bpp"] / 4))["parts"]
    assert pcc.info(pcc.encode(xyz, bpp=lossless["bpp"] * 1.01)) == lossless
