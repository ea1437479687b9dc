"""Point cloud files from literal bytes."""

import tempfile
from pathlib import Path

import pytest

import pcc


def read_file_bytes(data, name="cloud.ply"):
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / name).write_bytes(data)
        return pcc.read(Path(directory) / name)


def assert_same_points(actual, expected):
    """The coordinates and the attributes have the same names, types and bits."""

    def describe_arrays(cloud):
        arrays = {"coordinates": cloud.xyz} | cloud.attributes
        return {name: (values.dtype, values.shape, values.tobytes()) for name, values in arrays.items()}

    assert describe_arrays(actual) == describe_arrays(expected)


def assert_rejects_truncation(path, lengths=None):
    data = path.read_bytes()
    for length in lengths or (1, 20, len(data) // 2, len(data) - 9):
        (truncated_path := path.with_stem("truncated")).write_bytes(data[:length])
        with pytest.raises(pcc.FormatError, match=f"truncated{path.suffix}: ") as error_info:
            pcc.read(truncated_path)
        assert "\n" not in str(error_info.value)
