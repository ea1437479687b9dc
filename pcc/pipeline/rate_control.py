"""Rate control. A surface is coded until the budget is spent, and other clouds get a coarser grid."""

import math

from pcc.bitstream.container import Stream
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.errors import PccError
from pcc.geometry.density import choose_default_step, compute_min_step
from pcc.geometry.grid import Voxels, is_integral, measure_longest_side
from pcc.pipeline.voxel_coding import VoxelEncoder, create_stream

_FINEST_BITS = 24  # the step of a float cloud is searched down to the precision of float32
_MIN_BUDGET_FRACTION = 0.97  # the search ends once a stream takes this much of the budget
_MAX_TRIALS = 24


def encode_within_budget(encoder: VoxelEncoder, budget: int, min_step: float | None) -> tuple[Stream, bool]:
    """Code the encoder's points in at most `budget` bytes, or in as few as possible if that is too little.

    Returns:
        The stream, and whether it is known to decode to all the voxels of its grid.
    """
    xyz = encoder.xyz
    step = choose_default_step(xyz) if min_step is None else max(min_step, compute_min_step(xyz))
    voxels = encoder.voxelize_points(step)
    model = encoder.select_model(voxels, lossy=True)
    if not (model.codec.exact or model.codec.meets_rates):
        raise PccError(
            f"the rate of a {model.codec_name} model is fixed by its weights, so it takes no bpp (--bpp)"
        )
    is_grid_fixed = min_step is not None or is_integral(xyz)
    if model.codec.meets_rates and not _fits_with_other_model(encoder, model, voxels, budget):
        framing_bytes = 2 * (1 + (budget.bit_length() + 6) // 7)
        header_bytes = _measure_size(create_stream(xyz, model, voxels.grid)) + framing_bytes
        sections = model.codec.encode_within(voxels, budget - header_bytes)
        stream = create_stream(xyz, model, voxels.grid, sections)
        if is_grid_fixed or _measure_size(stream) >= _MIN_BUDGET_FRACTION * budget:
            return stream, False
    min_step = step if is_grid_fixed else max(step / 2 ** (_FINEST_BITS - 10), compute_min_step(xyz))
    return _search_step(encoder, budget, step, min_step), model.codec.exact


def _fits_with_other_model(
    encoder: VoxelEncoder, lossy_model: CodecCheckpoint, voxels: Voxels, budget: int
) -> bool:
    model = encoder.select_model(voxels)
    return model is not lossy_model and _measure_size(encoder.encode(voxels, model)) <= budget


def _search_step(encoder: VoxelEncoder, budget: int, step: float, min_step: float) -> Stream:
    """Bracket the quantization step, then interpolate between logarithms of steps and of sizes."""
    max_step, target_size = max(measure_longest_side(encoder.xyz), min_step), max(0.99 * budget, 1)
    fitting = oversized = fixed_model = None
    for _ in range(_MAX_TRIALS):
        stream = encoder.encode(encoder.voxelize_points(step), fixed_model)
        fitting, oversized = (stream, oversized) if _measure_size(stream) <= budget else (fitting, stream)
        if fitting and (_measure_size(fitting) >= _MIN_BUDGET_FRACTION * budget or fitting.step <= min_step):
            break
        if (
            fitting
            and oversized
            and fitting.fingerprint != oversized.fingerprint
            and fitting.step < 2 * oversized.step
        ):
            # The size is discontinuous where the selected model changes, so keep one model.
            fixed_model = fixed_model or encoder.select_model(encoder.voxelize_points(fitting.step))
            stream, step, oversized = fitting, fitting.step, None
        if fitting and oversized:
            large_size, small_size = _measure_size(oversized), _measure_size(fitting)
            fraction = math.log(large_size / target_size) / math.log(large_size / small_size)
            step = oversized.step * (fitting.step / oversized.step) ** min(max(fraction, 0.1), 0.9)
        elif step >= max_step and not fitting:
            break
        else:
            ratio = _measure_size(stream) / target_size
            step *= max(ratio, 1.3) if ratio > 1 else max(ratio**2, 1 / 16) / 1.1
            step = min(max(step, min_step), max_step)
    return fitting or stream


def _measure_size(stream: Stream) -> int:
    return len(stream.to_bytes())
