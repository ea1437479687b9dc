"""The on-disk cache of training crops and file hashes."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from tqdm import tqdm

from pcc.data.sources import Source, get_file_identity
from pcc.errors import FormatError, PccError, prefix_errors
from pcc.geometry.grid import GRID_BITS, Grid, Voxels
from pcc.io.ros.bags import compute_cloud_sha256
from pcc.utils.paths import write_atomically
from pcc.utils.threads import get_thread_count, map_parallel

_CACHE_VERSION = 3  # increment it when the same settings would give different crops
_ENTRY_DTYPE = np.dtype([("offset", "i8"), ("rows", "i8"), ("step", "f8"), ("origin", "i8", 3)])

log = logging.getLogger(__name__)


def _get_cache_path(key: list, suffix: str) -> Path:
    directory = Path(os.environ.get("PCC_CACHE_DIR") or user_cache_path("pcc")) / "crops"
    with prefix_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    return directory / (hashlib.sha256(json.dumps(key).encode()).hexdigest()[:20] + suffix)


def load_file_hashes(paths: Sequence[Path]) -> list[str]:
    """Return the SHA-256 of each of `paths`. The hashes are recomputed only when a file changes."""

    def hash_file(path: Path) -> str:
        try:
            return compute_cloud_sha256(path)
        except PccError:
            return "unreadable"

    cache_path = _get_cache_path([get_file_identity(path) for path in paths], ".sha256")
    if not cache_path.exists():
        with write_atomically(cache_path) as temporary_path:
            temporary_path.write_text("\n".join(map_parallel(hash_file, paths)))
    return cache_path.read_text().split()


class CropCache:
    """Crops that are sampled once into a cache file, and then read individually.

    Args:
        sources: The meshes or clouds to crop.
        count: The total number of crops to sample, rounded up to a multiple of the source count.
        size: The side of a crop in voxels, or None for uncropped scans.
        min_points: Crops with fewer voxels are discarded.
        attribute_dtypes: The names and types of the attributes that the sources' crops have.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        count: int,
        size: int | None,
        min_points: int,
        attribute_dtypes: Mapping[str, str] | None = None,
    ) -> None:
        attribute_fields = list((attribute_dtypes or {}).items())
        key = [_CACHE_VERSION, count, size, min_points, [source.identity for source in sources]]
        self._path = _get_cache_path(key + attribute_fields, ".voxels")
        coordinate_dtype = np.min_scalar_type(size - 1 if size else 2**GRID_BITS - 1)
        self._dtype = np.dtype([("xyz", coordinate_dtype, 3), *attribute_fields])
        self._attribute_names = [name for name, _ in attribute_fields]
        index = self._path.with_suffix(".npy")
        if not (index.exists() and self._path.exists()):
            with write_atomically(index) as temporary_path:
                np.save(
                    temporary_path,
                    np.array(self._write_crops(sources, count, size, min_points), _ENTRY_DTYPE),
                )
        self._entries = np.load(index)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Voxels:
        offset, rows, step, origin = self._entries[index]
        records = np.fromfile(self._path, self._dtype, rows, offset=offset)
        attributes = {name: records[name].copy() for name in self._attribute_names}
        return Voxels(records["xyz"].astype(np.int64), Grid(float(step), tuple(origin.tolist())), attributes)

    def _pack_records(self, crop: Voxels) -> np.ndarray:
        records = np.empty(len(crop), self._dtype)
        records["xyz"] = crop.xyz
        for name in self._attribute_names:
            records[name] = crop.attributes[name]
        return records

    def _write_crops(
        self, sources: Sequence[Source], count: int, size: int | None, min_points: int
    ) -> list[tuple]:
        entries = []
        failure_reason = f"no crop has data.min_points={min_points} voxels; lower that, or raise data.step"

        def crop_source(source_index: int) -> list[tuple[np.ndarray, Grid]]:
            nonlocal failure_reason
            try:
                crops = sources[source_index].sample_crops(
                    -(-count // len(sources)), size, np.random.default_rng(source_index)
                )
            except PccError as error:  # large mesh collections always hold a few broken files
                log.warning("Skipped %s", failure_reason := str(error))
                return []
            return [
                (self._pack_records(crop), crop.grid) for crop in crops if len(crop) >= max(min_points, 1)
            ]

        source_indices, chunk_size = range(len(sources)), 4 * get_thread_count()  # bounds memory use
        with write_atomically(self._path) as temporary_path, temporary_path.open("wb") as file:
            for start in tqdm(source_indices[::chunk_size], "Sampling crops", unit="batch", disable=None):
                for records, grid in chain.from_iterable(
                    map_parallel(crop_source, source_indices[start : start + chunk_size])
                ):
                    entries.append((file.tell(), len(records), grid.step, grid.origin))
                    file.write(records.tobytes())
            if not entries:
                raise FormatError(f"there is nothing to train on: {failure_reason}")
        return entries
