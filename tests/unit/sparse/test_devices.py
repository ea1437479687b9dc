"""The accelerator code paths, emulated on a CPU. tests/integration/test_cuda.py runs them on a GPU."""

from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import pcc
from pcc.codecs.pcgc import Pcgc
from pcc.geometry.grid import voxelise
from pcc.sparse import devices, fused, set_backend
from pcc.testing import same_points, sphere
from tests.helpers.sparse import (
    flatten_gradients,
    run_training_step,
)


class OperationCounter(TorchDispatchMode):
    """Counts the operations that compute or allocate. A view launches nothing on a device."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        if not operation.is_view and name != "_unsafe_view":
            has_mask = name.startswith("index") and isinstance(args[1], list | tuple)
            has_mask = has_mask and any(index is not None and index.dtype == torch.bool for index in args[1])
            self.counts["nonzero" if has_mask else name] += 1
        return operation(*args, **kwargs or {})

    def count_synchronizations(self):
        names = "nonzero", "_local_scalar_dense", "masked_select", "_unique2", "unique_consecutive"
        return sum(self.counts[name] for name in names)


class TransferCounter(TorchFunctionMode):
    """Counts the reads of a tensor by the host, which on a CPU never reach the dispatcher."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function in (torch.Tensor.tolist, torch.Tensor.cpu)
        return function(*args, **kwargs or {})


def emulate_accelerator(monkeypatch):
    """CPU tensors take every branch that CUDA tensors take, with the gather limit of an 8 GB device."""
    monkeypatch.setattr(devices, "is_accelerator", lambda tensor: True)
    monkeypatch.setattr(fused, "get_max_gather_bytes", lambda device: 1 << 28)


@pytest.mark.slow
@pytest.mark.parametrize("max_host_rows", [0, 50])
def test_accelerator_training_step_matches_reference(max_host_rows, monkeypatch):
    torch.manual_seed(0)
    codec, batch = Pcgc(), [voxelise(sphere(6), 1), voxelise(sphere(3), 1)]
    set_backend(codec, "reference")
    expected = run_training_step(codec, batch), flatten_gradients(codec)
    emulate_accelerator(monkeypatch)
    monkeypatch.setattr("pcc.sparse.level._MAX_HOST_NEIGHBOR_ROWS", max_host_rows)
    set_backend(codec, "auto")
    actual = run_training_step(codec, batch), flatten_gradients(codec)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)
    run_training_step(codec, batch, autocast=True)
    assert torch.cosine_similarity(flatten_gradients(codec), expected[1], dim=0) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("autocast", [False, True])
def test_accelerator_training_step_bounds_operations_and_synchronizations(autocast, monkeypatch):
    emulate_accelerator(monkeypatch)
    # Three scales derive their neighbors on the device, as in a batch of 400,000 voxels.
    monkeypatch.setattr("pcc.sparse.level._MAX_HOST_NEIGHBOR_ROWS", 16)
    codec, batch = Pcgc(), [voxelise(sphere(6), 1), voxelise(sphere(3), 1)]
    with OperationCounter() as operations, TransferCounter() as transfers:
        run_training_step(codec, batch, autocast)
    assert operations.counts.total() < 2500
    assert operations.count_synchronizations() + transfers.count == 2  # the sizes after each pruning


@pytest.mark.slow
@pytest.mark.parametrize("tile_values", [1 << 11, 1 << 21])
def test_accelerator_decoding_matches_cpu(tile_values, monkeypatch):
    model = pcc.load_model("pcgc-r4")
    data = pcc.encode(sphere(8), model=model)
    expected = pcc.decode(data, model=model).xyz
    emulate_accelerator(monkeypatch)
    monkeypatch.setattr(Pcgc, "tile_values", tile_values)
    assert pcc.encode(sphere(8), model=model) == data
    assert same_points(pcc.decode(data, model=model).xyz, expected)
