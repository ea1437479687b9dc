"""metadata["text"]: the properties of a text file other than its numbers and the text of its comments."""

import re
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np


@dataclass
class TextStyle:
    """Only the fields that differ from these defaults are stored."""

    suffix: str = ""
    columns: list[str] = field(default_factory=list)  # in the file's order and spelling
    order: str = ""  # of the lines above the points: c for a comment, h for the header, n for the count
    header: str = ""  # the line as written, unless it is `columns` joined by `separator`
    markers: list[str] = field(default_factory=list)  # before each comment: "# ", or "" for a title
    comment_rows: list[int] = field(default_factory=list)  # the row index of each comment among the points
    checksum: int = 0  # of the coordinates that `comment_rows` refers to
    scan_count: int = 1
    separator: str = " "
    decimal_mark: str = "."
    newline: str = "\n"
    has_bom: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[ \t,;|] ?[.,](\r\n|\r|\n)", self.separator + self.decimal_mark + self.newline):
            raise ValueError("separator, decimal_mark or newline is not one that a text file can have")

    def to_dict(self) -> dict[str, Any]:
        defaults = asdict(TextStyle())
        return {key: value for key, value in asdict(self).items() if value != defaults[key]}


def compute_checksum(xyz: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(xyz, "<f8").tobytes())
