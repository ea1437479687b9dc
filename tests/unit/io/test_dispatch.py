import numpy as np
import pytest

import pcc
from pcc.io import CLOUD_SUFFIXES, find_files, require_writable


def test_write_keeps_existing_file_on_failure(tmp_path):
    (tmp_path / "a.ply").write_text("old")
    with pytest.raises(pcc.FormatError, match="two words"):
        pcc.write(tmp_path / "a.ply", pcc.PointCloud(np.zeros((1, 3)), {"two words": np.zeros(1)}))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_require_writable_rejects_unsupported_suffix():
    require_writable("A.LAZ")
    with pytest.raises(pcc.FormatError, match=r"a\.obj: unsupported"):
        require_writable("a.obj")


def test_find_files_skips_notes_and_labels(tmp_path):
    for name in ("README.txt", "results.csv", "labels.npy", "a.LAZ"):
        (tmp_path / name).touch()
    assert find_files(tmp_path, CLOUD_SUFFIXES) == [tmp_path / "a.LAZ"]
