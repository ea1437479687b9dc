"""Spatial tiles of a cloud whose row order is kept. Each tile lists its rows as runs."""

import numpy as np

from pcc.attributes.lossless.channels import decode_sequence, encode_sequence
from pcc.bitstream.container import Stream
from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.errors import StreamError
from pcc.pipeline.tiling import MAX_TILE_POINTS

ROWS_SECTION = "tile_rows"
_MIN_MEAN_RUN_LENGTH = 32
_SHUFFLED_RUN_FRACTION = 0.9  # of the number of runs that a random order has


def suits_row_order(tile_rows: list[np.ndarray]) -> bool:
    """Return whether tiles with these ascending rows code about as well as ranges of rows would.

    Long runs keep a scan's lines predictable, and a random order has nothing to lose. In between, as with
    interleaved lasers, spatial tiles would separate each point from its predictors.
    """
    sizes = np.array([len(rows) for rows in tile_rows], np.float64)
    run_count = sum(np.count_nonzero(np.diff(rows) != 1) + 1 for rows in tile_rows)
    shuffled_run_count = sizes.sum() - np.square(sizes).sum() / sizes.sum()
    return bool(
        run_count * _MIN_MEAN_RUN_LENGTH <= sizes.sum()
        or run_count >= _SHUFFLED_RUN_FRACTION * shuffled_run_count
    )


def encode_tile_rows(rows: np.ndarray) -> bytes:
    """Encode the ascending indices `rows`."""
    skipped_counts = np.diff(rows.astype(np.int64), prepend=-1) - 1
    starts = np.flatnonzero(np.r_[True, skipped_counts[1:] > 0])
    channels = np.r_[0, skipped_counts[starts[1:]] - 1], np.diff(starts, append=len(rows)) - 1
    return encode_varints([len(starts), rows[0]]) + b"".join(
        encode_varints([values.max()]) + encode_sequence(values, int(values.max())) for values in channels
    )


def decode_tile_rows(tile: Stream, row_count: int) -> np.ndarray:
    """Return the ascending indices of the points of `tile` among the `row_count` rows of its cloud."""
    reader = ByteReader(tile.sections.get(ROWS_SECTION, b""))
    run_count, first_row = reader.read_varint(), reader.read_varint()
    if 0 < run_count <= tile.point_count <= MAX_TILE_POINTS and first_row < row_count:
        gaps, lengths = (
            decode_sequence(reader, run_count, min(reader.read_varint(), row_count)).clip(0, row_count) + 1
            for _ in range(2)
        )
        gaps[0] = first_row
        if lengths.sum() == tile.point_count and gaps.sum() + tile.point_count <= row_count:
            return np.arange(tile.point_count) + gaps.cumsum().repeat(lengths)
    raise StreamError(f"the stream is corrupt: a tile's rows are not among the {row_count} rows of its cloud")
