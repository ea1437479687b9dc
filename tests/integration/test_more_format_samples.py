"""Real files, compared with each format's own library after a round trip through a stream."""

import json

import DracoPy
import numpy as np
import pytest

import pcc

pytestmark = pytest.mark.slow


def restore_sample(shared, output_path, name=None, drop=()):
    path = shared / "data/more-formats" / (name or output_path.name)
    pcc.write(output_path, pcc.decode(pcc.encode(pcc.read(path), drop=drop)))
    return path


def test_feather_sample_keeps_values_and_schema(shared, tmp_path):
    feather = pytest.importorskip("pyarrow.feather")
    path = restore_sample(shared, output_path := tmp_path / "av2_sweep.feather")
    assert feather.read_table(output_path).equals(feather.read_table(path), check_metadata=True)


def test_parquet_sample_keeps_values_and_geoparquet_metadata(shared, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    paths = [tmp_path / "autzen.parquet", restore_sample(shared, tmp_path / "autzen.parquet")]
    restored, original = (parquet.read_table(path).replace_schema_metadata() for path in paths)
    assert restored.equals(original, check_metadata=True)
    restored_geo, original_geo = (json.loads(parquet.read_metadata(path).metadata[b"geo"]) for path in paths)
    assert restored_geo == original_geo


def test_e57_sample_keeps_every_field(shared, tmp_path):
    pye57 = pytest.importorskip("pye57")
    with pytest.raises(pcc.PccError, match="--drop images"):
        restore_sample(shared, tmp_path / "pump.e57")
    path = restore_sample(shared, tmp_path / "pump.e57", drop="images")
    with pye57.E57(str(path)) as original, pye57.E57(str(tmp_path / "pump.e57")) as restored:
        np.testing.assert_equal(restored.read_scan_raw(0), fields := original.read_scan_raw(0))
    np.testing.assert_allclose(pcc.read(path).xyz[:, 0], fields["cartesianX"], rtol=1e-15)
    assert pcc.read(tmp_path / "pump.e57").metadata == pcc.read(path).metadata


def test_ptx_sample_keeps_its_text(shared, tmp_path):
    path = restore_sample(shared, tmp_path / "color.ptx")
    assert (tmp_path / "color.ptx").read_text().splitlines() == path.read_text().splitlines()
    assert np.array_equal(pcc.read(path).xyz, np.loadtxt(path, skiprows=10)[:, :3])


def test_draco_sample_decodes_to_ply(shared, tmp_path):
    expected = DracoPy.decode(restore_sample(shared, tmp_path / "a.ply", "pc_color.drc").read_bytes())
    restored = pcc.read(tmp_path / "a.ply")
    assert np.array_equal(restored.xyz, expected.points)
    assert np.array_equal(restored.attributes["blue"], expected.colors[:, 2])
