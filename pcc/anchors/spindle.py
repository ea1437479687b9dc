"""Spindle, a bounded-error codec for spinning LiDARs (Caesar, arXiv:2611.37689), through its command."""

import os
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from pcc.anchors.process import create_working_directory, find_program, run_program
from pcc.cloud import PointCloud
from pcc.coder import CloudCodec
from pcc.errors import PccError
from pcc.utils.paths import compute_file_sha256

_NUSCENES_LASER_COUNT = 32


class Spindle(CloudCodec, BaseModel):
    """Spindle 1.2, found on PATH or through PCC_SPINDLE. It is given zero intensity, so it codes geometry.

    Attributes:
        sensor: Its configuration, which holds the calibration at no cost in bits. On nuScenes, it drops the
            points within 1 m of the sensor.
        max_error: The bound on each point's Euclidean error, in meters.
        fast: Whether to use spindle-fast.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)
    name: ClassVar[str] = "spindle"
    suffix: ClassVar[str] = ".spdl"
    sensor: Literal["kitti_hdl64e", "nuscenes_hdl32e"] = "kitti_hdl64e"
    max_error: PositiveFloat = 0.02
    fast: bool = False
    step: None = None

    def get_version(self) -> str:
        """Return a hash of the installed package's record, because the command has no version option."""
        program = find_spindle().resolve()
        records = sorted(program.parent.parent.glob("lib/*/site-packages/spindle_lidar-*.dist-info/RECORD"))
        return f"spindle {compute_file_sha256([program, *records][-1])[:12]}"

    def encode(self, cloud: PointCloud) -> bytes:
        columns = [cloud.xyz, np.zeros(len(cloud))]
        if self.sensor == "nuscenes_hdl32e":
            if len(cloud) % _NUSCENES_LASER_COUNT:
                raise PccError(
                    f"sensor={self.sensor} needs firings of 32 rows, but the cloud has {len(cloud)} rows"
                )
            columns.append(np.arange(len(cloud)) % _NUSCENES_LASER_COUNT)
        command = [str(find_spindle()), "encode", self.sensor, "in.pcd.bin", "-o", "s.spdl"]
        command += ["--bound", repr(self.max_error), *["--fast"] * self.fast]
        with create_working_directory(
            "in.pcd.bin", np.column_stack(columns).astype("<f4").tobytes()
        ) as directory:
            return run_program(command, directory, "s.spdl").read_bytes()

    def decode(self, data: bytes) -> PointCloud:
        with create_working_directory("s.spdl", data) as directory:
            path = run_program(
                [str(find_spindle()), "decode", "s.spdl", "-o", "out.npy"], directory, "out.npy"
            )
            return PointCloud(np.ascontiguousarray(np.load(path)[:, :3]))

    def describe_stream(self, data: bytes) -> dict[str, Any]:
        return {
            "codec": self.name,
            "rate": "",
            "weights": "",
            "grid_step": self.max_error,
            "attribute_bytes": 0,
        }


def find_spindle() -> Path:
    """Return the path of the `spindle` command, or raise a `PccError` that says how to install it."""
    return find_program(
        os.environ.get("PCC_SPINDLE") or "spindle",
        "install spindle-lidar in its own environment, and put spindle on PATH or set PCC_SPINDLE to it",
    )
