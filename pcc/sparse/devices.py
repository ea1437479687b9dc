"""What differs between the host and an accelerator: transfers, compute dtype and memory budgets."""

from typing import Any

import torch
from torch import Tensor

_HOST_GATHER_BYTES = 1 << 26
_GATHER_MEMORY_FRACTION = 1 / 32


def is_accelerator(tensor: Tensor) -> bool:
    """Whether reading the values of `tensor` makes the host wait, and Numba cannot address it."""
    return not tensor.is_cpu


def upload_array(values: Any, device: torch.device) -> Tensor:
    """Copy `values`, an array or a list of integers, to `device` without synchronizing it."""
    tensor = torch.as_tensor(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def apply_autocast(features: Tensor) -> Tensor:
    """Cast `features` as autocast casts the operands of a matrix product."""
    device_type = "cuda" if features.is_cuda else "cpu"
    if features.dtype == torch.float64 or not torch.is_autocast_enabled(device_type):
        return features
    return features.to(torch.get_autocast_dtype(device_type))


def get_max_gather_bytes(device: torch.device) -> int:
    """The size limit of one gathered matrix. It is constant, so that a run repeats the same sums."""
    if device.type != "cuda":
        return _HOST_GATHER_BYTES
    return int(torch.cuda.get_device_properties(device).total_memory * _GATHER_MEMORY_FRACTION)


def get_free_bytes(device: torch.device) -> int:
    """The free memory of a CUDA device, including what torch has cached and is not using."""
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached_bytes
