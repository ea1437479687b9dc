import sys

import pytest

import pcc
from pcc.utils.dependencies import require_framework


def test_require_framework_propagates_other_import_errors():
    with pytest.raises(ModuleNotFoundError), require_framework():
        raise ModuleNotFoundError(name="pcc.misspelled")


@pytest.mark.parametrize(("name", "package"), [("a.stl", "trimesh"), ("a.h5", "h5py"), ("a.pcd", "pypcd4")])
def test_read_names_missing_package(tmp_path, monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / name).write_text("content")
    with pytest.raises(pcc.PccError, match=rf"package {package}.*`pip install \.`"):
        pcc.read(tmp_path / name)
