import pytest

import pcc
from tests.helpers.cloud_files import read_file_bytes


def test_write_asc_restores_file(tmp_path):
    data = b"//X Y Z R G B\n1.500 2.250 3.000 10 200 30\n4.125 5.000 6.750 40 50 255\n"
    pcc.write(tmp_path / "a.asc", read_file_bytes(data, "a.asc"))
    assert (tmp_path / "a.asc").read_bytes() == data


def test_read_asc_rejects_raster():
    with pytest.raises(pcc.FormatError, match="Esri ASCII raster"):
        read_file_bytes(b"NCOLS 3\nNROWS 2\nXLLCORNER 0\nYLLCORNER 0\nCELLSIZE 1\n1 2 3\n4 5 6\n", "a.asc")
