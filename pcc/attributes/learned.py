"""The attributes that a geometry codec codes itself, as `Codec.learned_attributes` declares them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pcc.attributes.transfer import merge_attributes
from pcc.errors import PccError
from pcc.geometry.grid import Voxels


def select_learned_attributes(
    attributes: Mapping[str, np.ndarray], dtypes: Mapping[str, str]
) -> dict[str, np.ndarray]:
    """Return the attributes that a codec declares, in the types that it declares.

    Args:
        attributes: The attributes of a cloud.
        dtypes: The codec's `learned_attributes`.

    Raises:
        PccError: One is missing, has several values per point, or has a type that does not fit.
    """
    if missing := [name for name in dtypes if name not in attributes]:
        raise PccError(f"the codec learns {', '.join(missing)}, which the cloud does not have")
    for name, dtype in dtypes.items():
        if (values := attributes[name]).ndim != 1 or not np.can_cast(values.dtype, dtype):
            raise PccError(
                f"the codec learns {name} as one {np.dtype(dtype)} per point, "
                f"but the cloud has {values.dtype} of shape {values.shape}"
            )
    return {name: attributes[name].astype(dtype, copy=False) for name, dtype in dtypes.items()}


def attach_attributes(voxels: Voxels, xyz: np.ndarray, attributes: dict[str, np.ndarray]) -> Voxels:
    """Return `voxels` with the merged `attributes` of the points `xyz` that they were quantized from."""
    return (
        replace(voxels, attributes=merge_attributes(attributes, xyz, voxels.grid)) if attributes else voxels
    )


def convert_values(values: np.ndarray, dtype: np.dtype | str) -> np.ndarray:
    """Convert a codec's output to `dtype`. Floats are rounded and clamped to the range of an integer type."""
    if np.dtype(dtype).kind in "iu" and values.dtype != dtype:
        values = np.rint(np.nan_to_num(values.astype(np.float64))).clip(
            np.iinfo(dtype).min, np.iinfo(dtype).max
        )
    return values.astype(dtype, copy=False)
