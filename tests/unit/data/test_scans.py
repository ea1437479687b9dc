import numpy as np
import pytest

from pcc.data.scans import KittiDataModule, ScanNetDataModule
from pcc.data.synthetic.sweeps import simulate_sweep
from tests.helpers.training import CROP_SETTINGS, create_empty_files

SPLIT_SETTINGS = {"val_root": None, "val_fraction": 0.3}


AUGMENTATION_SETTINGS = {"steps": [0.1, 0.2], "turn": 1, "relative": False, "varied": 0, "most_voxels": None}


SCAN_SETTINGS = CROP_SETTINGS | AUGMENTATION_SETTINGS | {"crop_size": None, "step": 0.1}


def test_kitti_excludes_test_sequences_and_preserves_origin(tmp_path):
    paths = create_empty_files(
        tmp_path, *(f"sequences/{number:02}/velodyne/000000.bin" for number in (0, 8, 11))
    )
    sweep = simulate_sweep(np.random.default_rng(0), azimuths=60)
    np.pad(sweep, ((0, 0), (0, 1))).astype("<f4").tofile(paths[0])
    data = KittiDataModule(val_sequences=[8], root=tmp_path, **SCAN_SETTINGS)
    assert data.list_split_files() == (paths[:1], paths[1:2])
    voxels = data.create_batches()[0][0]
    ranges = np.linalg.norm(voxels.grid.compute_positions(voxels.xyz), axis=1)
    assert ranges.max() == pytest.approx(np.linalg.norm(sweep, axis=1).max(), abs=0.2)


def test_scannet_splits_by_scene(tmp_path):
    scans = [f"scene{scene:04}_{scan:02}" for scene in range(6) for scan in range(3)]
    create_empty_files(
        tmp_path,
        *(f"scans/{scan}/{scan}_vh_clean_2{suffix}.ply" for scan in scans for suffix in ("", ".labels")),
    )
    create_empty_files(tmp_path, "scans_test/scene0707_00/scene0707_00_vh_clean_2.ply")
    training, validation = ScanNetDataModule(
        ending="_vh_clean_2.ply", root=tmp_path, **SPLIT_SETTINGS, **SCAN_SETTINGS
    ).list_split_files()
    assert (len(training), len(validation)) == (12, 6)
    assert not {path.name[:9] for path in training} & {path.name[:9] for path in validation}
