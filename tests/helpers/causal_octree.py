"""Clouds and models for the tests of the causal octree codec."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

from pcc.codecs.causal_octree.shipped import (
    EFFORTS,
    load_pretrained,
)
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.data.sources import MeshSampling, MeshSource
from pcc.data.synthetic.shapes import generate_shape
from pcc.data.synthetic.sweeps import simulate_sweep
from pcc.geometry.morton import morton_unique

MODEL_NAMES = [
    f"causal_octree-{family}-{effort}" for family in ("surface", "lidar", "scan") for effort in EFFORTS
]


@cache
def create_surface():
    source = MeshSource(
        "", "", lambda: generate_shape(np.random.default_rng(5)), MeshSampling([], [1], 120_000, 0)
    )
    return source.load_cloud().xyz


@cache
def create_sweep():
    return simulate_sweep(np.random.default_rng(0), 600)


def override_adaptation(name, **changes):
    model = load_pretrained(name)
    return CodecCheckpoint(
        model.codec_name,
        model.settings | {"adaptation": model.settings["adaptation"] | changes},
        model.tensors,
    )


@st.composite
def draw_cloud(draw):
    """Clusters, lines, planes and lattices, on grids of up to 32 bits."""
    rng = np.random.default_rng(draw(st.integers(0, 9999)))
    bits, extent_bits = draw(st.integers(0, 32)), draw(st.lists(st.integers(0, 12), min_size=3, max_size=3))
    centers = rng.integers(2**bits, size=(draw(st.integers(1, 20)), 1, 3))
    xyz = centers + draw(st.sampled_from([1, 1, 7])) * rng.integers(
        2 ** np.array(extent_bits), size=(len(centers), 15, 3)
    )
    return morton_unique(xyz.reshape(-1, 3) % 2**32)
