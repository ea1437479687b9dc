"""Header comments. metadata["comments"] has their text, without the marker of any one format."""

import re

from pcc.cloud import PointCloud
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

GRID_SIZE = re.compile(r"^\s*num_(rows|cols)\s+(\d{1,18})\s*$")  # in obj_info


def decode_header_text(data: bytes) -> str:
    """Decode a header line. PLY and PCD declare no encoding, so invalid UTF-8 becomes surrogates."""
    return data.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


def encode_header_lines(lines: list[str]) -> bytes:
    with translate_errors(INVALID_METADATA):
        return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def get_comments(cloud: PointCloud, include_obj_info: bool = True) -> list[str]:
    """Return one line per comment. With `include_obj_info`, PLY's `obj_info` lines become comments."""
    with translate_errors(INVALID_METADATA):
        obj_info = [f"obj_info {line}" for line in get_obj_info(cloud)] if include_obj_info else []
        return _split_lines(cloud.metadata.get("comments", [])) + obj_info


def get_obj_info(cloud: PointCloud) -> list[str]:
    """Return PLY's `obj_info` lines. Their grid size becomes a single row once the points are changed."""
    with translate_errors(INVALID_METADATA):
        header = cloud.metadata.get("ply", {})
        lines = _split_lines(header.get("obj_info", []))
        if not header.get("has_grid"):
            return lines
        height, width = cloud.metadata.get("shape", (1, len(cloud)))
        sizes = {"rows": height, "cols": width}
        return [GRID_SIZE.sub(lambda match: f"num_{match[1]} {sizes[match[1]]:d}", line) for line in lines]


def _split_lines(comments: list[str]) -> list[str]:
    if isinstance(comments, str):
        comments = [comments]
    return [line for comment in comments for line in re.split(r"\r\n|[\r\n]", comment)]
