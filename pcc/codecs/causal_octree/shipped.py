"""The pretrained models: their selection for a cloud, and their use within other codecs' streams."""

from functools import cache

import numpy as np

from pcc.codecs.base import RequiredSections
from pcc.codecs.checkpoint import CodecCheckpoint, load_model
from pcc.errors import PccError, StreamError
from pcc.geometry.grid import GRID_BITS, Grid, Voxels
from pcc.geometry.morton import mark_run_starts, morton_unique

EFFORTS = ("fast", "best")
# An embedded octree starts with an index into this tuple, which is therefore append-only.
_EMBEDDED_MODEL_NAMES = ("causal_octree-surface-best", "causal_octree-scan-best")
_SAMPLE_RUNS, _RUN_VOXELS = 4, 1024
# A sample's boundaries penalize the surface model most. Longer runs reduce that, and a discount offsets it.
_SURFACE_RUN_VOXELS, _SURFACE_DISCOUNT = 4096, 0.85
_CLEAN_SURFACE_BITS = 1  # bits per voxel, below which no other model is tried


@cache
def load_pretrained(name: str) -> CodecCheckpoint:
    """Load the pretrained model `name`, once for each process."""
    return load_model(name)


def select_model(voxels: Voxels, effort: str, lossy: bool = False) -> CodecCheckpoint:
    """Return the pretrained model for a cloud.

    Args:
        voxels: The cloud.
        effort: One of EFFORTS.
        lossy: Whether it is coded to a target rate. Prediction beats coarser quantization even on a rough
            surface, and only the surface models have a predictor.
    """
    family = (
        "surface"
        if lossy and len(voxels) and _is_dense(_sample_voxels(voxels))
        else detect_model_family(voxels)
    )
    return load_pretrained(f"causal_octree-{family}-{effort}")


def detect_model_family(voxels: Voxels, allow_lidar: bool = True) -> str:
    """Return "surface", "scan" or "lidar": the family whose fast model codes a sample in the fewest bits.

    Args:
        voxels: The cloud.
        allow_lidar: Whether the grid's origin is available to locate a sensor.
    """
    if len(voxels) == 0:
        return "scan"
    sample, costs = _sample_voxels(voxels), {}
    if _is_dense(sample):
        sample = _sample_voxels(voxels, _SURFACE_RUN_VOXELS)
        bits = _measure_finest_level_bits("surface", sample)
        if bits < _CLEAN_SURFACE_BITS * len(sample):
            return "surface"
        costs["surface"] = _SURFACE_DISCOUNT * bits
    may_be_lidar = allow_lidar and _is_centered_on_origin(voxels)
    if not (costs or may_be_lidar):
        return "scan"
    for family in ("scan", "lidar") if may_be_lidar else ("scan",):
        costs[family] = (
            _measure_finest_level_bits(family, sample)
            if "surface" in costs
            else _measure_bits(family, sample)
        )
    return min(costs, key=costs.__getitem__)


def _sample_voxels(voxels: Voxels, run_length: int = _RUN_VOXELS) -> Voxels:
    runs = np.array_split(voxels.xyz, _SAMPLE_RUNS)
    centers = [run[max(len(run) - run_length, 0) // 2 :][:run_length] for run in runs]
    return Voxels(np.concatenate(centers), voxels.grid)


def _compute_parents(voxels: Voxels) -> Voxels:
    xyz, (x, y, z) = voxels.xyz >> 1, voxels.grid.origin
    return Voxels(xyz[mark_run_starts(xyz)], Grid(2 * voxels.grid.step, (x >> 1, y >> 1, z >> 1)))


def _is_dense(voxels: Voxels) -> bool:
    return len(voxels) >= 2 * len(_compute_parents(voxels))


def _measure_bits(family: str, voxels: Voxels) -> int:
    return 8 * len(load_pretrained(f"causal_octree-{family}-fast").codec.encode(voxels)["geometry"])


def _measure_finest_level_bits(family: str, sample: Voxels) -> int:
    """Exclude a sample's coarser levels, which are dominated by its boundaries."""
    return _measure_bits(family, sample) - _measure_bits(family, _compute_parents(sample))


def _is_centered_on_origin(voxels: Voxels) -> bool:
    """Whether a sensor could be at the origin: the distance to the cloud is at most twice its extent."""
    extent = int(voxels.xyz[:: len(voxels) // 4096 + 1].max())
    return max(map(abs, voxels.grid.origin)) <= 2 * extent < 1 << 22


def encode_octree(xyz: np.ndarray) -> bytes:
    """Encode voxels losslessly with a pretrained model.

    Args:
        xyz: (N, 3) non-negative integers, distinct and in Morton order, with N at least 1.
    """
    xyz = np.ascontiguousarray(xyz, np.int64)
    if not (
        xyz.size and 0 <= xyz.min() <= xyz.max() < 2**GRID_BITS and np.array_equal(xyz, morton_unique(xyz))
    ):
        raise PccError(
            "xyz must hold one or more distinct, non-negative voxels in Morton order, "
            "as `pcc.geometry.morton.morton_unique` returns them"
        )
    name = f"causal_octree-{detect_model_family(Voxels(xyz), allow_lidar=False)}-best"
    return (
        bytes([_EMBEDDED_MODEL_NAMES.index(name)])
        + load_pretrained(name).codec.encode(Voxels(xyz))["geometry"]
    )


def decode_octree(data: bytes) -> np.ndarray:
    """Return the (N, 3) voxels, in Morton order, of `data` from `encode_octree`."""
    if not data or data[0] >= len(_EMBEDDED_MODEL_NAMES):
        raise StreamError("the stream holds an octree whose model this version of pcc does not know")
    codec = load_pretrained(_EMBEDDED_MODEL_NAMES[data[0]]).codec
    return np.asarray(codec.decode(RequiredSections(geometry=data[1:]), Grid()))
