"""The causal octree codec with rate control and with training."""

import numpy as np
import pytest

import pcc
from pcc.data.synthetic.sweeps import simulate_sweep
from pcc.testing import TINY_RUN, same_points, train
from tests.helpers.causal_octree import (
    create_sweep,
)


@pytest.mark.parametrize("bpp", [0.5, 4, 20])
def test_rate_control_meets_target_on_scan_by_step(bpp):
    xyz = np.random.default_rng(0).permutation(create_sweep())  # without row order, the sweep method declines
    data = pcc.encode(xyz, bpp=bpp)
    assert 0.95 * bpp <= pcc.info(data)["bpp"] <= bpp
    step = pcc.info(data)["step"]
    assert same_points(pcc.decode(data).xyz, np.rint(create_sweep() / step) * step)


@pytest.mark.slow
def test_fine_tuning_reduces_rate_on_new_data(tmp_path):
    name, data = (
        "causal_octree-lidar-fast",
        ("data.sweeps=4", "data.azimuths=600", "data.steps=[0.016,0.016]"),
    )
    settings = "design=lidar-fast", f"init={name}", "trainer.max_steps=80", "module.pool_steps=20"
    tuned = train(tmp_path, "codec=causal_octree", *TINY_RUN, *settings, *data)
    xyz = simulate_sweep(np.random.default_rng(77), 600)
    assert len(pcc.encode(xyz, model=tuned, step=0.016)) < len(pcc.encode(xyz, model=name, step=0.016))
