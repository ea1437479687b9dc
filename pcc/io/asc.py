"""The .asc suffix, which names both point tables and Esri's ASCII rasters."""

from pathlib import Path

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.text.reader import read_text


def read_asc(path: Path, columns: list[str] | None) -> PointCloud:
    """Read a text table. A raster is rejected, since its rows of heights would parse as points."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if file.read(256).lower().split()[:1] in (["ncols"], ["nrows"]):
            raise FormatError("it is an Esri ASCII raster, not a table of points")
    return read_text(path, columns)
