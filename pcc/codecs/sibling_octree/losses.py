"""The losses of the surface prior and of the refinement network."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from pcc.codecs.sibling_octree.contexts import WINDOW_SIDE
from pcc.geometry.morton import OCTANTS

CHILD_CENTERS = OCTANTS / 2 - 0.25  # relative to the parent's center, in units of its side


def unpack_occupancy(occupancy: Tensor) -> Tensor:
    """Return the (N, 8) child mask of (N,) occupancy bytes."""
    return (occupancy[:, None] >> torch.arange(8, device=occupancy.device) & 1).bool()


def compute_surface_loss(quadrics: Tensor, windows: Tensor) -> Tensor:
    """Return each node's squared error of z = a x^2 + b y^2 + c xy + d x + e y + f, divided by 9^3.

    Args:
        quadrics: The (N, 6) coefficients a to f.
        windows: The (N, 9^3) occupancy, over whose occupied voxels the error is summed.
    """
    with torch.autocast(windows.device.type, enabled=False):
        moments = (windows.float() @ _compute_term_products(windows.device)).view(-1, 7, 7)
        residual = torch.nn.functional.pad(quadrics.float(), (0, 1), value=-1)
        return (moments * residual[:, None] * residual[:, :, None]).sum(dim=(1, 2)) / WINDOW_SIDE**3


@cache
def _compute_term_products(device: torch.device) -> Tensor:
    x, y, z = np.indices([WINDOW_SIDE] * 3).reshape(3, -1) - WINDOW_SIDE // 2
    terms = np.column_stack([x * x, y * y, x * y, x, y, np.ones_like(x), z])
    return torch.tensor(
        (terms[:, None] * terms[:, :, None]).reshape(len(terms), -1), dtype=torch.float32, device=device
    )


def compute_refinement_loss(offsets: Tensor, predicted: Tensor, actual: Tensor) -> Tensor:
    """Return the symmetric MSE between refined and actual children, matched within their own parent.

    Args:
        offsets: The (N, 8, 3) displacements of the child centers.
        predicted: The (N,) predicted occupancy bytes.
        actual: The (N,) true occupancy bytes.
    """
    centers = offsets.new_tensor(CHILD_CENTERS, dtype=torch.float32)
    distances = ((centers + offsets)[:, :, None] - centers).square().sum(dim=3)
    predicted_mask, actual_mask = unpack_occupancy(predicted), unpack_occupancy(actual)
    distances = distances.masked_fill(~(predicted_mask[:, :, None] & actual_mask[:, None]), 1e4)
    return torch.maximum(
        distances.amin(dim=2)[predicted_mask].mean(), distances.amin(dim=1)[actual_mask].mean()
    )
