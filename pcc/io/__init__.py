"""Reading and writing point cloud files. A file's suffix selects its format."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, BinaryIO

from pcc.cloud import Names, PointCloud, as_cloud, parse_names
from pcc.errors import FormatError, prefix_errors
from pcc.io import arrow, asc, draco, hdf5, kitti, mesh_vertices, npy, npz, pcd, ply, ptx
from pcc.io.color_conversion import convert_color, mark_color_layout
from pcc.io.columns import AXES, require_column_names
from pcc.io.data_loss import LOSS_NAMES, DataLossCheck
from pcc.io.e57.reader import read_e57
from pcc.io.e57.writer import write_e57
from pcc.io.embedded_metadata import EMBEDDED_KEYS, embed_metadata, extract_metadata
from pcc.io.file_objects import open_as_path
from pcc.io.las.copc import COPC_SUFFIX
from pcc.io.las.dimensions import list_scaled_attributes
from pcc.io.las.reader import read_las
from pcc.io.las.writer import can_write_copc, write_las
from pcc.io.ros.bags import BAG_SUFFIXES, expand_bags, find_bag, is_bag, open_bag, read_sweep
from pcc.io.text.reader import read_text
from pcc.io.text.writer import write_text
from pcc.metadata.crs import GEOARROW_CRS_KEY, get_crs_records
from pcc.metadata.las_records import has_waveforms
from pcc.metadata.poses import POSES_KEY
from pcc.utils.dependencies import require_framework
from pcc.utils.paths import StrPath, write_atomically

_ARROW_SUFFIXES = (".parquet", ".feather")
READERS: dict[str, Callable[[Path, list[str] | None], PointCloud]] = {
    ".ply": ply.read_ply,
    ".pcd": pcd.read_pcd,
    **dict.fromkeys([".las", ".laz"], read_las),
    **dict.fromkeys([".bin", ".pcd.bin"], kitti.read_bin),
    **dict.fromkeys([".xyz", ".pts", ".csv", ".txt"], read_text),
    ".asc": asc.read_asc,
    ".ptx": ptx.read_ptx,
    ".e57": read_e57,
    **dict.fromkeys(_ARROW_SUFFIXES, arrow.read_arrow),
    ".drc": draco.read_draco,
    ".npy": npy.read_npy,
    ".npz": npz.read_npz,
    **dict.fromkeys([".h5", ".hdf5"], hdf5.read_hdf5),
    ".obj": mesh_vertices.read_obj,
    ".off": mesh_vertices.read_off,
    ".stl": mesh_vertices.read_stl,
}
WRITERS: dict[str, Callable[[BinaryIO, PointCloud, DataLossCheck], None]] = {
    ".ply": ply.write_ply,
    ".pcd": pcd.write_pcd,
    **dict.fromkeys([".las", ".laz"], write_las),
    **dict.fromkeys([".bin", ".pcd.bin"], kitti.write_bin),
    **dict.fromkeys([".xyz", ".txt", ".pts", ".csv", ".asc"], write_text),
    ".ptx": ptx.write_ptx,
    ".e57": write_e57,
    **dict.fromkeys(_ARROW_SUFFIXES, arrow.write_arrow),
    ".npy": npy.write_npy,
    ".npz": npz.write_npz,
    **dict.fromkeys([".h5", ".hdf5"], hdf5.write_hdf5),
}
# For training directories, in which .txt, .csv, .npy and .npz files are mostly notes, results and labels.
CLOUD_SUFFIXES = (
    ".ply",
    ".pcd",
    ".las",
    ".laz",
    ".bin",
    ".xyz",
    ".pts",
    ".h5",
    ".hdf5",
    ".asc",
    ".ptx",
    ".e57",
    *_ARROW_SUFFIXES,
    ".drc",
    *BAG_SUFFIXES,
)
_LAS_SUFFIXES = (".las", ".laz")
_POSE_HEADER_KEYS = {".e57": "e57", ".ptx": "ptx"}  # a pose is written only as part of its source header


@require_framework()
def read(path: StrPath | BinaryIO, columns: Names | None = None, *, format: str | None = None) -> PointCloud:
    """Read a point cloud, with every per-point attribute under its own name and type.

    Args:
        path: The file, whose suffix selects the format, or a sweep of a ROS bag, such as
            drive.bag/lidar/points/000012.pcd.
        columns: The name of each column of a text, .bin, NPY, NPZ or HDF5 file, or of one NPZ or HDF5 array.
            Other formats name their own columns and ignore it.
        format: The format of a file object, as a suffix such as "ply". By default, that of its `name`.

    Raises:
        FormatError: The file is truncated, corrupt, ambiguous or of an unsupported format.
    """
    if format is not None or not isinstance(path, str | os.PathLike):
        with open_as_path(path, format, is_output=False) as temporary_path:
            return read(temporary_path, columns)
    with prefix_errors(path):
        bag_path = find_bag(Path(path))
        cloud = read_sweep(bag_path, Path(path)) if bag_path else _read_file(Path(path), columns)
        extract_metadata(cloud)
        mark_color_layout(cloud, _get_suffix(path))
        return cloud


def _read_file(path: Path, columns: Names | None) -> PointCloud:
    if is_bag(path):
        sweeps = open_bag(path).list_sweeps()
        raise FormatError(f"it is a sequence of {len(sweeps)} sweeps; name one, such as {path / sweeps[0]}")
    reader = _get_handler(READERS, path)
    if path.stat().st_size == 0 and reader is not kitti.read_bin:  # with no header, that is 0 points
        raise FormatError("the file is empty")
    return reader(path, None if columns is None else require_column_names(parse_names(columns)))


@require_framework()
def write(path: StrPath | BinaryIO, cloud: Any, drop: Names = (), *, format: str | None = None) -> None:
    """Write a point cloud atomically, replacing any existing file.

    Args:
        path: The file, whose suffix selects the format, or a binary file object.
        cloud: A PointCloud, or an (N, 3) array or tensor.
        drop: The content that may be lost: attributes, `unread` entries, "precision", "nonfinite", "crs",
            "comments", "waveforms", "scales" or "poses".
        format: The format of a file object, as a suffix such as "ply". By default, that of its `name`.

    Raises:
        FormatError: The format cannot store some content that `drop` does not name.
    """
    if format is not None or not isinstance(path, str | os.PathLike):
        with open_as_path(path, format, is_output=True) as temporary_path:
            return write(temporary_path, cloud, drop)
    with prefix_errors(path):
        writer, cloud, drop = _get_handler(WRITERS, path), as_cloud(cloud), parse_names(drop)
        if drop or kitti.DEFAULT_COLUMNS.get(_get_suffix(path)) != [*AXES, *cloud.attributes]:
            cloud.require_known_columns()  # the output is not the same sequence of values
        cloud = _prepare_cloud(cloud, _get_suffix(path), drop)
        if _has_copc_name(path) and not can_write_copc(cloud):
            raise FormatError(
                "COPC is written only for the unchanged points of a COPC file; "
                f"name the output {_remove_copc_suffix(path).name} for plain LAZ"
            )
        losses = DataLossCheck(_get_suffix(path), drop)
        for name in cloud.unread:
            losses.add_loss(name, f"{name!r}, which is not per-point data")
        if (losses.suffix not in (*EMBEDDED_KEYS, ".e57") and get_crs_records(cloud.metadata)) or (
            losses.suffix not in _ARROW_SUFFIXES and GEOARROW_CRS_KEY in cloud.metadata
        ):
            losses.add_loss("crs", "the coordinate system")
        if POSES_KEY in cloud.metadata and _POSE_HEADER_KEYS.get(losses.suffix) not in cloud.metadata:
            losses.add_loss(POSES_KEY, "the scans' poses (dropping them applies them to the coordinates)")
        if losses.suffix not in _LAS_SUFFIXES and has_waveforms(cloud.metadata):
            losses.add_loss("waveforms", "the waveform packets")
        if losses.suffix not in _LAS_SUFFIXES and (scaled_names := list_scaled_attributes(cloud)):
            losses.add_loss("scales", f"the scales of {', '.join(scaled_names)}")
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            writer(file, embed_metadata(cloud, losses.suffix), losses)


def resolve_output_path(path: Path, cloud: PointCloud, drop: Names = ()) -> Path:
    """Return `path`, with .laz for .copc.laz if the cloud cannot be written as COPC.

    Args:
        path: The intended output path.
        cloud: The cloud to write.
        drop: The `drop` argument of that write.
    """
    with prefix_errors(path):
        if not _has_copc_name(path) or can_write_copc(_prepare_cloud(cloud, ".laz", parse_names(drop))):
            return path
    return _remove_copc_suffix(path)


def _prepare_cloud(cloud: PointCloud, suffix: str, drop: list[str]) -> PointCloud:
    """Apply `drop` and convert the color. `drop` may also name attributes that the conversion creates."""
    cloud_names = cloud.non_geometry_names
    cloud = convert_color(cloud.without([name for name in drop if name in cloud_names]), suffix)
    return cloud.without([name for name in drop if name not in (*cloud_names, *LOSS_NAMES)])


def _has_copc_name(path: StrPath) -> bool:
    return Path(path).name.lower().endswith(COPC_SUFFIX)


def _remove_copc_suffix(path: StrPath) -> Path:
    path = Path(path)
    return path.with_name(path.name[: -len(COPC_SUFFIX)] + path.suffix)


def require_writable(path: StrPath) -> None:
    """Reject a `path` with an unsupported suffix, so that a caller can do so before its work."""
    with prefix_errors(path):
        _get_handler(WRITERS, path)


def _get_handler(handlers: dict[str, Any], path: StrPath) -> Any:
    if (suffix := _get_suffix(path)) not in handlers:
        raise FormatError(f"unsupported file type {suffix!r}; supported: {', '.join(handlers)}")
    return handlers[suffix]


def _get_suffix(path: StrPath) -> str:
    return kitti.NUSCENES_SUFFIX if kitti.is_nuscenes(Path(path)) else Path(path).suffix.lower()


def find_clouds(root: Path) -> list[Path]:
    """Return the files below `root` that can be coded. A .txt file among other formats counts as a note."""
    paths = [path for path in find_files(root, [*READERS, *BAG_SUFFIXES]) if path.name != "results.csv"]
    return [path for path in paths if path.suffix.lower() != ".txt"] or paths


def find_files(root: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the sorted files below `root` that have one of `suffixes`, other than hidden ones.

    If `suffixes` includes those of ROS bags, each bag is replaced by its sweeps, and `root` may be a bag.
    """
    reads_bags = set(BAG_SUFFIXES) <= set(suffixes)
    with prefix_errors(root):
        if reads_bags and is_bag(root):
            return [root / sweep for sweep in open_bag(root).list_sweeps()]
    if not root.is_dir():
        raise FormatError(f"{root}: no such directory")
    paths, visited_directories = [], set()
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        real_path = Path(directory).resolve()
        subdirectories[:] = (
            []
            if real_path in visited_directories
            else sorted(name for name in subdirectories if not name.startswith("."))
        )
        if real_path not in visited_directories:  # a symbolic link may form a cycle
            matching_names = (name for name in names if name.lower().endswith(tuple(suffixes)))
            paths += [Path(directory, name) for name in matching_names if not name.startswith(".")]
        visited_directories.add(real_path)
    if not paths:
        raise FormatError(f"{root}: no {', '.join(suffixes)} files in this directory")
    return sorted(expand_bags(paths) if reads_bags else paths)
