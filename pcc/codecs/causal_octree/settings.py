"""The tensor shapes that a model's settings imply. Kernels check no bounds, so they are validated here."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pcc.codecs.causal_octree.contexts import WindowContextBuilder, create_context_builder
from pcc.codecs.causal_octree.traversal import AdaptationConfig
from pcc.codecs.causal_octree.voxel_context import ALL_CELL_COUNT, count_window_inputs
from pcc.jit.simd.int16 import BLOCK_COLUMNS, BLOCK_ROWS


def compute_tensor_shapes(
    contexts: dict[str, Any],
    widths: Sequence[int],
    adaptation: dict[str, Any],
    predictor: dict[str, Any] | None,
) -> dict[str, tuple[int, int]]:
    """Return the (outputs, inputs) shape of each weight tensor, in the order of evaluation.

    The arguments are those of `CausalOctree`. Raises ValueError if they are invalid.
    """
    _validate_adaptation(AdaptationConfig(**adaptation), len(widths))
    shapes = _compute_layer_shapes("coder", create_context_builder(contexts).input_count, widths, 256)
    if predictor:
        input_count = count_window_inputs(WindowContextBuilder(predictor["size"]).size, ALL_CELL_COUNT)
        shapes |= _compute_layer_shapes("predictor", input_count, predictor["widths"], 8)
    return shapes


def _compute_layer_shapes(
    name: str, input_count: int, widths: Sequence[int], output_count: int
) -> dict[str, tuple[int, int]]:
    if not widths or any(
        not isinstance(width, int) or width <= 0 or width % BLOCK_COLUMNS for width in widths
    ):
        raise ValueError(f"the {name}'s widths must be multiples of {BLOCK_COLUMNS}, not {widths}")
    sizes = pairwise([input_count, *widths, output_count])
    return {f"{name}.{index}.weight": (fan_out, fan_in) for index, (fan_in, fan_out) in enumerate(sizes)}


def _validate_adaptation(adaptation: AdaptationConfig, layer_count: int) -> None:
    counts = adaptation.chunk, adaptation.lanes, adaptation.lane_voxels, adaptation.gain, *adaptation.boost
    if not (
        all(isinstance(count, int) for count in counts)
        and adaptation.chunk in range(BLOCK_ROWS, 8193, BLOCK_ROWS)
        and adaptation.lanes in range(1, 65)
        and adaptation.lane_voxels >= 1 << 16
        and len(adaptation.boost) == 2
        and adaptation.boost[0] in range(17)
        and adaptation.boost[1] in range(1, 1 << 16)
        and 0 < len(adaptation.rates) <= layer_count + 1
        and adaptation.gain in range(257)
        and all(
            1e-7 <= rate <= 1 / (1 + adaptation.boost[0]) / (1 + adaptation.gain) for rate in adaptation.rates
        )
    ):
        raise ValueError(f"{adaptation} is outside the ranges in conf/codec/causal_octree.yaml")
