import numpy as np
import torch

from pcc.codecs.causal_octree import network
from pcc.jit.simd.int16 import FIXED_ONE


def test_network_activations_and_gradients_match_torch():
    rng, chunk = np.random.default_rng(0), 64
    shapes = (24, 64), (64, 32), (256, 32)
    *layers, head = (rng.normal(0, 900, shape).astype(np.int16) for shape in shapes)
    model, optimizer = (
        network.build_network(layers, head, chunk),
        network.build_optimizer_state(layers, head, chunk, [1e-3] * 3, [0, 1, 0]),
    )
    model.values[: 24 * chunk] = (inputs := rng.integers(-FIXED_ONE, FIXED_ONE, (chunk, 24))).ravel()
    model.rows[:], model.errors[:] = rng.integers(256, size=(chunk, 8)), rng.integers(-4096, 4096, (chunk, 8))
    network.run_forward_pass(model, 0, chunk, 0)
    network.update_weights(model, optimizer)

    first, second, rows = (torch.tensor(matrix / 4096, requires_grad=True) for matrix in (*layers, head))
    hidden = ((torch.tensor(inputs / FIXED_ONE) @ first).relu() @ second).relu()
    (
        (hidden @ rows.T).gather(1, torch.tensor(model.rows).long()) * torch.tensor(model.errors / 4096)
    ).sum().backward()
    assert np.allclose(
        model.values[model.starts[2] :][: 32 * chunk] / FIXED_ONE, hidden.detach().ravel(), atol=0.01
    )
    expected = np.concatenate([matrix.grad.ravel() for matrix in (first, second, rows)])
    assert np.linalg.norm(optimizer.gradient / 2**20 - expected) < 0.08 * np.linalg.norm(
        expected
    )  # a few ReLUs flip
    weight_changes = (
        optimizer.weights / 2**24 - np.concatenate([matrix.ravel() for matrix in (*layers, head)]) / 4096
    )
    large_mask = np.abs(expected) > 2
    assert np.allclose(weight_changes[large_mask], 1e-3 * np.sign(expected[large_mask]), rtol=0.1)
