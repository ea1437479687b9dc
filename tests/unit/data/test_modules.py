import numpy as np
import pytest
import trimesh

import pcc
from pcc.data.modules import MeshDataModule, PointCloudDataModule
from pcc.geometry.morton import morton_unique
from pcc.testing import same_points, sphere
from tests.helpers.training import CROP_SETTINGS, create_empty_files

SPLIT_SETTINGS = {"val_root": None, "val_fraction": 0.3}


def create_mesh_module(root):
    return MeshDataModule(
        areas=[3000, 5000], rays=[2], val_area=2000, resampled=0, root=root, **SPLIT_SETTINGS, **CROP_SETTINGS
    )


def test_mesh_module_reads_modelnet_and_shapenet_layouts(tmp_path, caplog):
    names = "chair/train/a.off", "02691156/1a04/models/model_normalized.obj", "chair/test/b.off", "val/c.stl"
    for path in create_empty_files(tmp_path, *names):
        trimesh.creation.icosphere(2).export(path)
    modelnet_path = tmp_path / names[0]  # ModelNet omits the newline after the magic word
    modelnet_path.write_text(modelnet_path.read_text().replace("OFF\n", "OFF"))
    create_empty_files(tmp_path, "chair/train/broken.off", "chair/train/._a.off")
    data = create_mesh_module(tmp_path)
    training, validation = data.sources
    assert [source.name for source in training] == [names[1], names[0], "chair/train/broken.off"]
    assert [source.name for source in validation] == ["val/c.stl"]
    assert 2000 < len(validation[0].load_cloud()) < 3500
    assert len(data.create_batches().crops) == 4
    assert "broken.off" in caplog.text


def test_batches_are_valid_repeatable_and_distinct(tmp_path):
    pcc.write(tmp_path / "a.ply", np.tile(sphere(12), (2, 1)) * 0.5 - 100)
    batches = PointCloudDataModule(
        step=0.5, root=tmp_path, **SPLIT_SETTINGS, **CROP_SETTINGS
    ).create_batches()
    for voxels, again, other in zip(batches[0], batches[0], batches[1], strict=True):
        assert voxels.xyz.min() >= 0 and voxels.xyz.max() < 16
        assert np.array_equal(voxels.xyz, morton_unique(voxels.xyz))
        assert np.array_equal(voxels.xyz, again.xyz)
        assert not same_points(voxels.xyz, other.xyz)


def test_crop_cache_is_reused_until_file_changes(tmp_path, monkeypatch):
    trimesh.creation.icosphere(2).export(tmp_path / "a.ply")
    first = create_mesh_module(tmp_path).create_batches()[0][0].xyz
    with monkeypatch.context() as patch:
        patch.setattr("pcc.data.modules.read_mesh", pytest.fail)
        assert np.array_equal(create_mesh_module(tmp_path).create_batches()[0][0].xyz, first)
    trimesh.creation.box().export(tmp_path / "a.ply")
    assert not same_points(create_mesh_module(tmp_path).create_batches()[0][0].xyz, first)


def test_mesh_module_suggests_data_clouds(tmp_path):
    pcc.write(tmp_path / "a.ply", sphere(3))
    with pytest.raises(pcc.FormatError, match="data=clouds"):
        create_mesh_module(tmp_path).create_batches()
