"""MPEG's G-PCC, through the user's build of `tmc3`, under the common test conditions."""

import os
import struct
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from pcc.anchors.base import Anchor
from pcc.anchors.gpcc_calibration import fit_angular_options
from pcc.anchors.process import create_working_directory, find_program, run_program
from pcc.api import upsample
from pcc.attributes import transfer
from pcc.cloud import PointCloud
from pcc.errors import PccError
from pcc.io import read
from pcc.utils.paths import compute_file_sha256

_COMMON_OPTIONS = (
    "trisoupNodeSizeLog2=0 mergeDuplicatedPoints=1 neighbourAvailBoundaryLog2=8 "
    "intra_pred_max_node_size_log2=6 minQtbtSizeLog2=0 maxNumQtBtBeforeOt=4 inferredDirectCodingMode=1 "
    "planarModeIdcmUse=0"
)
_PRESETS = {
    "solid": "planarEnabled=0",
    "sparse": "planarEnabled=1",
    "lidar": "planarEnabled=1 inferredDirectCodingMode=3 partitionMethod=0 maxNumQtBtBeforeOt=6 "
    "planarModeIdcmUse=32",
}
_PREDICTIVE_OPTIONS = (
    "geomTreeType=1 angularEnabled=1 planarBufferDisabled=1 partitionMethod=0 mergeDuplicatedPoints=1 "
    "sortInputByAzimuth=1 predGeomSort=0 predGeomAzimuthSortPrecision=1024 enableGroundPartition=0 "
    "positionAzimuthScaleLog2=12 resRContextQphiThresholdPresentFlag=1 resRContextQphiThreshold=0"
)
_TRISOUP_OPTIONS = (
    "trisoupNodeSizeLog2={node} inferredDirectCodingMode=0 sliceMaxPointsTrisoup=1100000 "
    "sliceMaxPoints=1000000 sliceMinPoints=449000 trisoupQuantizationBits=2 trisoupFineRayTracingEnabled=0 "
    "trisoupImprovedEncoderEnabled=1 trisoupCentroidResidualEnabled={refinement} "
    "trisoupFaceVertexEnabled={refinement}"
)
_PREDICTOR_OPTIONS = "numberOfNearestNeighborsInPrediction=3 levelOfDetailCount=12"
_COLOR_OPTIONS = {
    "lossless": f"transformType=1 {_PREDICTOR_OPTIONS} intraLodPredictionSkipLayers=0 qp=4 qpChromaOffset=0 "
    "interComponentPredictionEnabled=0 adaptivePredictionThreshold=64 colourMatrix=8",
    "raht": "transformType=0 qp={qp} qpChromaOffset=-1",
    "lifting": f"transformType=2 {_PREDICTOR_OPTIONS} lodDecimator=0 adaptivePredictionThreshold=64 "
    "qp={qp} qpChromaOffset=0",
}
_UNIT_HEADER = struct.Struct(">BI")  # the type and the payload length of a data unit
_ATTRIBUTE_UNIT_TYPES = (3, 4)  # the attribute parameter set and the attribute data unit


class Gpcc(Anchor):
    """The G-PCC test model TMC13 (ISO/IEC 23090-9), found on PATH or through PCC_TMC3.

    Attributes:
        preset: The geometry options. "smallest" selects the best of the three octree presets for each cloud.
            "predictive" is the predictive tree in angular mode, with a calibration fitted to each sweep.
        scale: The position quantization scale. 1 is lossless.
        trisoup: The log2 of the trisoup node size, or 0 for the octree.
        lut_sr: Whether to super-resolve the decoded cloud with LUT_SR when `scale` is below 1.
        colour: The attribute transform, or None for geometry only.
        qp: The quantization parameter of lossy color.
        options: Further options of tmc3's encoder.
    """

    name = "gpcc"
    suffix = ".bin"
    preset: Literal["solid", "sparse", "lidar", "smallest", "predictive"] = "solid"
    scale: float = Field(default=1, gt=0, le=1)
    trisoup: int = Field(default=0, ge=0, le=8)
    lut_sr: bool = False
    colour: Literal["lossless", "raht", "lifting"] | None = None
    qp: int = Field(default=34, ge=4, le=51)
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def codes_color(self) -> bool:
        return self.colour is not None

    @property
    def _needs_calibration(self) -> bool:
        return self.preset == "predictive" and "lasersTheta" not in self.options

    def get_version(self) -> str:
        return f"tmc3 {compute_file_sha256(_find_tmc3())[:12]}"

    def select_settings(self, cloud: PointCloud) -> Self:
        if self._needs_calibration:
            calibration = fit_angular_options(cloud.xyz, (self.step or 1) / self.scale)
            return self.model_copy(update={"options": calibration | self.options})
        if self.preset != "smallest":
            return self
        return min(self._list_candidates(), key=lambda candidate: len(candidate.encode(cloud)))

    def _list_candidates(self) -> list[Self]:
        return [self.model_copy(update={"preset": preset}) for preset in _PRESETS]

    def build_encoder_command(self, input_path: Path | str, stream_path: Path | str) -> list[str]:
        """Return the tmc3 arguments that encode the PLY file `input_path` to `stream_path`."""
        if self.preset == "smallest" or self._needs_calibration:
            raise PccError(f"preset={self.preset!r} has no single command; call select_settings(cloud) first")
        option_groups = (
            [_COMMON_OPTIONS, _PRESETS[self.preset]] if self.preset in _PRESETS else [_PREDICTIVE_OPTIONS]
        )
        option_groups.append(f"positionQuantizationScale={self.scale}")
        if self.trisoup:
            option_groups.append(_TRISOUP_OPTIONS.format(node=self.trisoup, refinement=int(self.trisoup > 2)))
        if self.colour:
            option_groups += [
                "convertPlyColourspace=1 bitdepth=8",
                _COLOR_OPTIONS[self.colour].format(qp=self.qp),
            ]
        return _build_command(
            *" ".join(["mode=0", *option_groups]).split(),
            *(
                f"{key}={int(value) if isinstance(value, bool) else value}"
                for key, value in self.options.items()
            ),
            *(["attribute=color"] if self.colour else []),  # applies to the preceding options
            f"uncompressedDataPath={input_path}",
            f"compressedStreamPath={stream_path}",
        )

    def build_decoder_command(self, stream_path: Path | str, output_path: Path | str) -> list[str]:
        """Return the tmc3 arguments that decode `stream_path` to the PLY file `output_path`."""
        return _build_command(
            "mode=1",
            "outputBinaryPly=1",
            f"compressedStreamPath={stream_path}",
            f"reconstructedDataPath={output_path}",
        )

    def encode(self, cloud: PointCloud) -> bytes:
        return self.select_settings(cloud).encode(cloud) if self._needs_calibration else super().encode(cloud)

    def encode_voxels(self, voxels: PointCloud) -> bytes:
        if self.preset == "smallest":
            return min((candidate.encode_voxels(voxels) for candidate in self._list_candidates()), key=len)
        with create_working_directory("in.ply", voxels) as directory:
            return run_program(self.build_encoder_command("in.ply", "s.bin"), directory, "s.bin").read_bytes()

    def decode_voxels(self, data: bytes) -> PointCloud:
        with create_working_directory("s.bin", data) as directory:
            cloud = read(run_program(self.build_decoder_command("s.bin", "out.ply"), directory, "out.ply"))
        if not self.lut_sr or self.scale == 1:
            return cloud
        xyz = upsample(cloud.xyz, self.scale).xyz
        return PointCloud(
            xyz, transfer.transfer_attributes(cloud.attributes, cloud.xyz, xyz) if cloud.attributes else {}
        )

    def count_attribute_bytes(self, data: bytes) -> int:
        byte_count = position = 0
        while position < len(data):
            unit_type, length = _UNIT_HEADER.unpack_from(data, position)
            position += _UNIT_HEADER.size + length
            byte_count += (_UNIT_HEADER.size + length) * (unit_type in _ATTRIBUTE_UNIT_TYPES)
        return byte_count


def _find_tmc3() -> Path:
    return find_program(
        os.environ.get("PCC_TMC3") or "tmc3",
        "build MPEGGroup/mpeg-pcc-tmc13, and put tmc3 on PATH or set PCC_TMC3 to it",
    )


def _build_command(*options: str) -> list[str]:
    return [str(_find_tmc3()), *(f"--{option}" for option in options)]
