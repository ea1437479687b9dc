"""Set reconciliation, which lets a decoder reproduce the encoder's lossy reconstruction exactly.

Attributes are coded on the decoded voxels, so one different voxel would corrupt them all. The float32
synthesis of a learned codec may decide a few voxels differently on another machine. The encoder therefore
sends an invertible Bloom lookup table (IBLT) of its own reconstruction. XORing the decoder's voxels into it
leaves the symmetric difference of the two sets, which is recovered by peeling. The table's size depends on
the number of differences that it can correct, and not on where they are.
"""

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.errors import StreamError
from pcc.geometry.grid import GRID_BITS
from pcc.geometry.morton import morton_unique

_TABLE_COUNT = 4  # each voxel is in one bucket of each subtable
_MIN_BUCKET_COUNT, _VOXELS_PER_BUCKET = 6, 1 << 16  # of a subtable
_CHECKSUM_BITS = 8
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


def encode_sketch(xyz: np.ndarray) -> bytes:
    """Return the `voxel_sketch` section of the distinct (N, 3) voxels `xyz`."""
    bucket_count, key_bits = (
        _MIN_BUCKET_COUNT + len(xyz) // _VOXELS_PER_BUCKET,
        int(xyz.max() + 1).bit_length(),
    )
    fields, shifts = _list_bucket_bits(key_bits)
    bits = _build_table(xyz + 1, bucket_count)[:, fields] >> shifts & 1
    return encode_varints([bucket_count, key_bits]) + np.packbits(bits.astype(np.uint8)).tobytes()


def reconcile_voxels(xyz: np.ndarray, section: bytes) -> np.ndarray:
    """Return the voxels whose sketch is `section`, in Morton order.

    Args:
        xyz: Distinct (N, 3) voxels in Morton order, which differ from the sketched ones in a few rows.
        section: The output of `encode_sketch`.

    Raises:
        StreamError: The two sets differ in more voxels than the sketch can correct.
    """
    table = _read_table(section)
    bucket_count = len(table) // _TABLE_COUNT
    table ^= _build_table(xyz + 1, bucket_count)
    if not table.any():
        return xyz
    differences: set[tuple[int, ...]] = set()
    for _ in range(4 * len(table)):
        buckets, checksums = _hash_keys(table[:, :3], bucket_count)
        is_pure = (checksums == table[:, 3]) & (buckets == np.arange(len(table))).any(axis=0)
        is_pure &= ((table[:, :3] >= 1) & (table[:, :3] <= 2**GRID_BITS)).all(axis=1)
        if not is_pure.any():
            break
        key = table[[is_pure.argmax()], :3]
        differences ^= {tuple((key[0] - 1).tolist())}
        table ^= _build_table(key, bucket_count)
    if not table.any():
        toggled = np.array([*differences], np.int64)
        is_removed = np.isin(_view_rows(xyz), _view_rows(toggled))
        added = toggled[~np.isin(_view_rows(toggled), _view_rows(xyz[is_removed]))]
        if len(reconciled := np.concatenate([xyz[~is_removed], added])):
            return morton_unique(reconciled)
    raise StreamError(
        "the geometry decodes to other voxels here than in the encoder, so the attributes cannot be decoded; "
        "decode on a machine like the encoder's, or set geometry_only (--geometry-only)"
    )


def _hash_keys(keys: np.ndarray, bucket_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (_TABLE_COUNT, N) bucket indices and the (N,) checksums of (N, 3) `keys`."""
    hashes = keys.astype(np.uint64) @ _MULTIPLIERS
    for multiplier in _MULTIPLIERS[1:]:
        hashes = (hashes ^ hashes >> np.uint64(31)) * multiplier
    signed = hashes.view(np.int64)
    tables = np.arange(_TABLE_COUNT)[:, None]
    buckets = tables * bucket_count + (signed >> _CHECKSUM_BITS + 14 * tables & 0x3FFF) % bucket_count
    return buckets, signed & (1 << _CHECKSUM_BITS) - 1


def _build_table(keys: np.ndarray, bucket_count: int) -> np.ndarray:
    """Return, for each bucket, the XOR of the x, y, z and checksum of its `keys`."""
    buckets, checksums = _hash_keys(keys, bucket_count)
    table = np.zeros((4, _TABLE_COUNT * bucket_count), np.int64)
    for field, values in zip(table, (*keys.T, checksums), strict=True):
        for indices in buckets:
            np.bitwise_xor.at(field, indices, values)
    return table.T


def _list_bucket_bits(key_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the field and the bit position of each stored bit of a bucket."""
    widths = [key_bits] * 3 + [_CHECKSUM_BITS]
    return np.repeat(np.arange(4), widths), np.concatenate([np.arange(width)[::-1] for width in widths])


def _read_table(section: bytes) -> np.ndarray:
    reader = ByteReader(section)
    bucket_count, key_bits = reader.read_varint(), reader.read_varint()
    if not (1 <= bucket_count <= 1 << 10 and 1 <= key_bits <= GRID_BITS + 1):
        raise StreamError(f"the stream's voxel sketch declares {bucket_count} buckets of {key_bits}-bit keys")
    fields, shifts = _list_bucket_bits(key_bits)
    bit_count = _TABLE_COUNT * bucket_count * len(fields)
    bits = np.unpackbits(np.frombuffer(reader.read_bytes(-(-bit_count // 8)), np.uint8), count=bit_count)
    return (bits.reshape(-1, len(fields)) << shifts) @ (fields[:, None] == np.arange(4))


def _view_rows(xyz: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xyz, np.int64).view("V24").ravel()
