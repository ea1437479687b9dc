"""The `PointCloud` class, which the readers, the writers and the codecs exchange."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pcc.errors import FormatError, PccError
from pcc.metadata.crs import remove_crs
from pcc.metadata.las_records import has_waveforms, remove_waveforms
from pcc.metadata.poses import POSES_KEY, SCAN_INDEX, transform_scans

Names = str | Iterable[str]  # a string is split at its commas
# The suffix of an attribute that holds a text column's cells, where its numbers do not reproduce them.
SOURCE_TEXT_SUFFIX = ":text"
# The metadata key with the likely column names of a .bin file that was read with another row width.
SUSPECTED_COLUMNS_KEY = "suspected_columns"


@dataclass
class PointCloud:
    """N points with their attributes, and the metadata of the file that they came from.

    Attributes:
        xyz: The (N, 3) coordinates, in the file's type and units.
        attributes: Arrays of N rows, by name.
        unread: The names of the file's content that is not per-point data, such as "faces".
        metadata: JSON values that restore the file's header, comments and layout.
    """

    xyz: np.ndarray
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    unread: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.xyz = _convert_to_array(self.xyz)
        if self.xyz.ndim != 2 or self.xyz.shape[1] != 3 or self.xyz.dtype.kind not in "iuf":
            raise PccError(f"coordinates must be (N, 3) numbers, not {self.xyz.shape} of {self.xyz.dtype}")
        self.attributes = {name: _convert_to_array(values) for name, values in self.attributes.items()}
        for name, values in self.attributes.items():
            if values.shape[:1] != (len(self),):
                raise PccError(f"attribute {name!r} has shape {values.shape}, for {len(self)} points")

    def __len__(self) -> int:
        return len(self.xyz)

    def select(self, rows: np.ndarray | slice) -> "PointCloud":
        """Return a cloud of the points in `rows`, which is an index array, a mask or a slice."""
        metadata = {key: value for key, value in self.metadata.items() if key != "shape"}
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return PointCloud(self.xyz[rows], attributes, self.unread, metadata)

    def select_finite(self) -> "PointCloud":
        """Return the finite points, in the common frame. Organized scans store a missing return as NaN."""
        self.require_known_columns()
        cloud = self.apply_poses()
        if not (is_finite := np.isfinite(cloud.xyz).all(axis=1)).any():
            raise PccError("it has no points with finite coordinates")
        return cloud if is_finite.all() else cloud.select(is_finite)

    def apply_poses(self) -> "PointCloud":
        """Return the cloud with its E57 or PTX scans transformed to their common frame, and without poses."""
        if POSES_KEY not in self.metadata:
            return self
        xyz = transform_scans(self.xyz, self.attributes.get(SCAN_INDEX), self.metadata[POSES_KEY])
        if "ptx" in self.metadata:  # 0 0 0 is a missing return, and not a point at the scanner's position
            xyz[(self.xyz == 0).all(axis=1)] = np.nan
        metadata = {key: value for key, value in self.metadata.items() if key != POSES_KEY}
        return PointCloud(xyz, self.attributes, self.unread, metadata).without_coordinate_text()

    @property
    def non_geometry_names(self) -> list[str]:
        """The names of the attributes and of the `unread` entries."""
        return [*self.attributes, *self.unread]

    @property
    def source_text(self) -> dict[str, np.ndarray]:
        """The original cells of each text column that has leading zeros or more digits than float64."""
        texts = {
            name.removesuffix(SOURCE_TEXT_SUFFIX): values
            for name, values in self.attributes.items()
            if str(name).endswith(SOURCE_TEXT_SUFFIX) and values.dtype.kind == "S" and values.ndim == 1
        }
        names = {"x", "y", "z", *self.attributes}
        return {column: text for column, text in texts.items() if names & _get_owner_names(column)}

    def without(self, names: Names) -> "PointCloud":
        """Return a cloud that shares these arrays and omits the named content.

        Args:
            names: Attributes, each with its source text, `unread` entries, "crs", "comments", "waveforms"
                or "poses". Poses are applied to the coordinates before they or `scan_index` are omitted.
        """
        names, valid_names = parse_names(names), [*self.non_geometry_names, "crs", "comments", POSES_KEY]
        valid_names += ["waveforms"] * has_waveforms(self.metadata)
        if unknown_names := [name for name in names if name not in valid_names]:
            raise PccError(
                f"there is no {unknown_names[0]!r} to drop; the names are {', '.join(valid_names)}"
            )
        if POSES_KEY in self.metadata and {POSES_KEY, SCAN_INDEX} & set(names):
            cloud = self.apply_poses()
            removed_names = self.attributes.keys() - cloud.attributes.keys()
            return cloud.without([name for name in names if name not in removed_names])
        names += [c + SOURCE_TEXT_SUFFIX for c in self.source_text if _get_owner_names(c) & set(names)]
        metadata = remove_crs(self.metadata) if "crs" in names else dict(self.metadata)
        if "waveforms" in names and has_waveforms(metadata):
            metadata = remove_waveforms(metadata)
        if "comments" in names and "comments" not in self.non_geometry_names:
            metadata.pop("comments", None)
            if isinstance(header := metadata.get("ply"), dict):
                metadata["ply"] = {key: value for key, value in header.items() if key != "obj_info"}
        return PointCloud(
            self.xyz,
            {name: values for name, values in self.attributes.items() if name not in names},
            tuple(name for name in self.unread if name not in names),
            metadata,
        )

    def without_coordinate_text(self) -> "PointCloud":
        """Return the cloud without the source text of x, y and z, which quantization invalidates."""
        return self.without([axis + SOURCE_TEXT_SUFFIX for axis in "xyz" if axis in self.source_text])

    def require_geometry_only(self, geometry_only: bool) -> None:
        """Raise a PccError if the cloud has more than geometry and `geometry_only` is not set."""
        if self.non_geometry_names and not geometry_only:
            names = ", ".join(self.non_geometry_names)
            raise PccError(f"only geometry would be kept; pass --geometry-only to drop {names}")

    def require_known_columns(self) -> None:
        """Raise a FormatError if the cloud was read from a .bin file with a row width that looks wrong.

        Lossless coding restores such a file exactly. Any use that interprets its columns calls this first.
        """
        if columns := str(self.metadata.get(SUSPECTED_COLUMNS_KEY) or ""):
            raise FormatError(
                f"the values of the .bin file look like points of {columns.count(',') + 1} floats, not "
                f"{3 + len(self.attributes)}; read it with --columns (columns= in Python), "
                f"such as --columns {columns}"
            )

    @property
    def normals(self) -> np.ndarray | None:
        """The (N, 3) normals, or None if the attributes have none."""
        by_lowercase_name = {name.lower(): values for name, values in self.attributes.items()}
        for names in (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z")):
            if all(name in by_lowercase_name for name in names):
                return np.column_stack([by_lowercase_name[name] for name in names])
        return None


def as_cloud(points: Any) -> PointCloud:
    """Return `points`, which is a PointCloud or an (N, 3) array or tensor, as a PointCloud."""
    return points if isinstance(points, PointCloud) else PointCloud(points)


def parse_names(names: Names) -> list[str]:
    """Return `names` as a list. A string is split at its commas."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names)


def _get_owner_names(column: str) -> set[str]:
    """Return the attributes that a column may belong to: `a[0]` is an attribute, or a column of `a`."""
    return {column, re.sub(r"\[\d+\]$", "", column)}


def _convert_to_array(values: Any) -> np.ndarray:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        raise PccError(f"not an array of numbers: {error}") from error
