"""The stimuli of a subjective test: a bench run's decoded clouds, with coded color, and their references."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pcc.anchors.gpcc import Gpcc
from pcc.attributes.transfer import transfer_colors
from pcc.cloud import PointCloud
from pcc.coder import CloudCodec, ModelCoder
from pcc.errors import PccError
from pcc.evaluation.results import Row
from pcc.geometry.search import find_nearest_points
from pcc.io.color import create_colored_cloud, get_rgb8
from pcc.io.ros.bags import compute_cloud_sha256

REFERENCE = "reference"  # the codec of a hidden reference pair
_COPIED_COLUMNS = ("points", "bpp", "geometry_bpp", "attribute_bpp", "peak", "d1_psnr", "d2_psnr")


def plan_stimuli(results: Sequence[Row], qps: Sequence[int]) -> list[Row]:
    """Return a stimulus for each result and for each reference. Its key `result` holds the bench row.

    Args:
        results: The measured rows of a bench run that saved its decoded clouds.
        qps: The color QPs, interpolated along each curve from its lowest rate to its highest.
    """
    clouds = {(row["dataset"], row["cloud"]) for row in results}
    has_ambiguous_names = len({cloud for _, cloud in clouds}) < len(clouds)
    curves, stimuli = defaultdict[str, dict[str, list[Row]]](dict), []
    for row in results:
        if row["decoded"] is None or not row["decoded"].is_file():
            raise PccError("the decoded clouds were not saved; repeat the bench with save_decoded=true")
        content = f"{row['dataset']}/{row['cloud']}" if has_ambiguous_names else row["cloud"]
        curves[content].setdefault(row["codec"], []).append(row)
    for content, by_codec in curves.items():
        for curve in by_codec.values():
            qp_positions = (
                np.linspace(0, len(qps) - 1, len(curve)) if len(curve) > 1 else [(len(qps) - 1) / 2]
            )
            for row, qp_position in zip(sorted(curve, key=lambda row: row["bpp"]), qp_positions, strict=True):
                qp = round(np.interp(qp_position, range(len(qps)), qps))
                columns = {name: row[name] for name in _COPIED_COLUMNS} | {
                    "colour_coder": "",
                    "colour_qp": qp,
                }
                stimuli.append(_create_stimulus(content, row["codec"], row["rate"], row) | columns)
        if row.get("cloud_sha256") and row["cloud_sha256"] != compute_cloud_sha256(row["source"]):
            raise PccError(f"{row['source']} has changed since the bench was run")
        stimuli.append(_create_stimulus(content, REFERENCE, "", row) | {"d1_psnr": math.inf})
    return stimuli


def _create_stimulus(content: str, codec: str, rate: str, result: Row) -> Row:
    """The name is opaque to viewers, and its prefix keeps spreadsheets from parsing it as a number."""
    identity = content, codec, rate, result["bpp"], result["decoded"].parent.name
    name = "s" + hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
    return {"stimulus": name, "content": content, "codec": codec, "rate": rate, "result": result}


def create_color_codec(name: str, qp: int | None) -> CloudCodec:
    """Return the codec `name`, "pcc" or "gpcc", with lossless geometry. Color is lossless if `qp` is None."""
    if name == "gpcc":
        return Gpcc(colour="lossless") if qp is None else Gpcc(colour="lifting", qp=qp)
    return ModelCoder(color_qp=qp, geometry_only=False)


def add_coded_color(
    stimulus: Row, decoded: PointCloud, reference: PointCloud, codec_name: str
) -> tuple[PointCloud, Row]:
    """Return the cloud to display and its updated row.

    A cloud without color takes the reference's. That color is coded, and its bits are added to the rate.

    Args:
        stimulus: A row from `plan_stimuli`.
        decoded: The decoded cloud.
        reference: The original cloud.
        codec_name: The color codec, "pcc" or "gpcc".
    """
    if (decoded_rgb := get_rgb8(decoded)) is not None or get_rgb8(reference) is None:
        return create_colored_cloud(decoded.xyz, decoded_rgb), stimulus | {"colour_qp": None}
    xyz = decoded.xyz.astype(np.float64)
    voxel_coordinates = np.rint((xyz - xyz.min(axis=0)) / stimulus["result"]["grid_step"]).astype(np.float32)
    codec = create_color_codec(codec_name, stimulus["colour_qp"])
    stream = codec.encode(replace(transfer_colors(decoded, reference), xyz=voxel_coordinates))
    coded = codec.decode(stream)
    rows = find_nearest_points(voxel_coordinates, coded.xyz)[1]  # codecs do not preserve the point order
    bpp = 8 * codec.describe_stream(stream)["attribute_bytes"] / stimulus["points"]
    rates = {"bpp": stimulus["bpp"] + bpp, "attribute_bpp": bpp, "colour_coder": codec_name}
    return replace(coded.select(rows), xyz=decoded.xyz), stimulus | rates
