import struct

import numpy as np
import pytest

import pcc


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(
    ("position", "declared_value", "cause"),
    [(107, 4 * 10**9, "4000000000 points"), (107, 0, "the 0 points"), (100, 4 * 10**9, "variable-length")],
)
def test_read_las_rejects_false_count(tmp_path, name, position, declared_value, cause):
    pcc.write(path := tmp_path / name, np.ones((5, 3)))
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, position, declared_value)
    path.write_bytes(data)
    with pytest.raises(pcc.FormatError, match=cause):
        pcc.read(path)
