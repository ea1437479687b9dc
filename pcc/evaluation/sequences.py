"""The PSNR peaks of the sequences in MPEG's common test conditions, looked up by file name."""

import re
from pathlib import PurePosixPath

import numpy as np

from pcc.geometry.grid import is_integral

# The geometry precision of each voxelized sequence, in bits. Its peak is 2^bits - 1.
_VOXELIZED_SEQUENCES = {
    "longdress": (10, 12),
    "loot": (10, 12),
    "redandblack": (10, 12),
    "soldier": (10, 12),
    "basketball_player": (11,),
    "dancer": (11,),
    "boxer": (12,),
    "thaidancer": (12,),
    "arco_valentino_dense": (12, 20),
    "egyptian_mask": (12, 20),
    "facade_00009": (12, 20),
    "facade_00015": (14, 20),
    "facade_00064": (11, 14, 20),
    "frog_00067": (12, 20),
    "head_00039": (12, 20),
    "house_without_roof_00057": (12, 20),
    "landscape_00014": (14, 20),
    "palazzo_carignano_dense": (14, 20),
    "shiva_00035": (12, 20),
    "stanford_area_2": (16, 20),
    "stanford_area_4": (16, 20),
    "staue_klimt": (12, 20),
    "ulb_unicorn": (13, 20),
    "ulb_unicorn_hires": (15, 20),
}
_VOXELIZED_NAME = re.compile(r"(?P<sequence>.+?)(_viewdep)?_vox(?P<bits>\d+)(_\d+)?(_n)?")
_QUEEN_NAME, _QUEEN_PEAK = re.compile(r"queen(_frame)?_\d+(_n)?"), 1023
_LIDAR_NAME = re.compile(r"(ford_0[123]|citytunnel|overpass|tollbooth)_(q_?|vox)1mm([-_]\d+)?")
_LIDAR_PEAK = 30_000  # millimeters


def get_frame_name(cloud_name: str) -> str:
    """Return the last component of `cloud_name` in lower case, without a .ply suffix."""
    return PurePosixPath(cloud_name.lower()).name.removesuffix(".ply")


def find_sequence_peak(cloud_name: str, xyz: np.ndarray) -> float | None:
    """Return MPEG's peak for a frame of one of its sequences, and None for any other cloud.

    Args:
        cloud_name: The file name or relative path, with or without its suffix.
        xyz: The coordinates. A copy that was rescaled off the sequence's integer grid has no known peak.
    """
    name = get_frame_name(cloud_name)
    if _LIDAR_NAME.fullmatch(name):
        return float(_LIDAR_PEAK) if is_integral(xyz) else None
    match = _VOXELIZED_NAME.fullmatch(name)
    if match and int(match["bits"]) in _VOXELIZED_SEQUENCES.get(match["sequence"], ()):
        peak = 2 ** int(match["bits"]) - 1
    elif _QUEEN_NAME.fullmatch(name):
        peak = _QUEEN_PEAK
    else:
        return None
    return float(peak) if is_integral(xyz) and np.ptp(xyz.astype(np.float64), axis=0).max() <= peak else None
