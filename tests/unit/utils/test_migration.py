from pkgutil import resolve_name

import pytest

from pcc.utils.migration import RENAMED_TARGETS, migrate_config, migrate_training_stats


@pytest.mark.parametrize("target", RENAMED_TARGETS.values())
def test_renamed_target_is_importable(target):
    assert resolve_name(target).__name__ == target.rpartition(".")[2]


def test_migrate_config_changes_only_known_targets():
    old, new = "pcc.data.modules.Meshes", "pcc.data.modules.MeshDataModule"
    config = {
        "data": {"_target_": old, "root": old},
        "items": [{"_target_": old}, {"_target_": "user.Meshes"}],
    }
    expected = {
        "data": {"_target_": new, "root": old},
        "items": [{"_target_": new}, {"_target_": "user.Meshes"}],
    }
    assert migrate_config(config) == migrate_config(expected) == expected
    assert config["data"]["_target_"] == old


@pytest.mark.parametrize("stats", [None, "text", {}, {"data": 3}, {"data": {"kind": "UserData"}}])
def test_migrate_training_stats_preserves_other_contents(stats):
    assert migrate_training_stats(stats) == stats
