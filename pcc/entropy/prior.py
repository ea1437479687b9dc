"""The base class of learned priors, whose integer frequency tables are stored with the weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pcc.entropy.coders import TOTAL_FREQUENCY, FrequencyTable
from pcc.errors import ModelError


class EntropyModel(nn.Module):
    """`update_tables` quantizes the floating-point density. Coding reads only the resulting tables."""

    TABLE_NAMES = ("frequencies", "extents")
    frequencies: Tensor  # all tables, concatenated
    extents: Tensor  # (tables, 2): the minimum value and the length of each

    def __init__(self) -> None:
        super().__init__()
        self.coder = "constriction"
        self.register_buffer("frequencies", torch.zeros(0, dtype=torch.uint16))
        self.register_buffer("extents", torch.zeros(0, 2, dtype=torch.int32))

    def update_tables(self) -> None:
        """Compute the tables from the current density, and pass them to `store_tables`."""
        raise NotImplementedError

    def store_tables(self, tables: Sequence[FrequencyTable]) -> None:
        """Write `tables` to the module's buffers."""
        self.frequencies = self.frequencies.new_tensor(
            np.concatenate([table.frequencies for table in tables])
        )
        self.extents = self.extents.new_tensor(
            [(table.min_value, len(table.frequencies)) for table in tables]
        )

    def load_tables(self) -> list[FrequencyTable]:
        """Read the tables from the module's buffers. Raises ModelError if they are invalid."""
        min_values, lengths = self.extents.cpu().numpy().T
        rows = np.split(self.frequencies.cpu().numpy().astype(np.int64), np.cumsum(lengths)[:-1])
        if any(row.sum() != TOTAL_FREQUENCY or row.min() < 1 for row in rows):
            raise ModelError("the model has no valid coding tables")
        return [FrequencyTable(int(min_value), row) for min_value, row in zip(min_values, rows, strict=True)]

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        for name in self.TABLE_NAMES:  # their sizes depend on the trained density
            if prefix + name in state_dict:
                setattr(self, name, getattr(self, name).new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *args)


def quantised(latents: Tensor, noise: bool) -> Tensor:
    """Simulate quantization differentiably.

    Args:
        latents: The values to quantize.
        noise: Whether to add uniform noise, or else to round with a straight-through gradient.
    """
    if noise:
        return latents + torch.empty_like(latents).uniform_(-0.5, 0.5)
    return latents + (latents.round() - latents).detach()


def as_integers(latents: Tensor) -> np.ndarray:
    """Round `latents` to an int32 array. Raises ModelError unless each magnitude is below 2^30."""
    if not (latents.abs() < 2**30).all():
        raise ModelError("the model's latents are not finite, or are too large to code")
    return latents.round().int().cpu().numpy()
