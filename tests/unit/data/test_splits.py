from pcc.data.splits import split_files
from tests.helpers.training import create_empty_files


def test_split_files_returns_disjoint_sets(tmp_path):
    paths = create_empty_files(tmp_path, *(f"{'ab'[i % 2]}/{i}.ply" for i in range(20)))
    training, validation = split_files(tmp_path, [".ply"], None, 0.2)
    assert (len(validation), sorted(training + validation)) == (4, sorted(paths))
    assert split_files(tmp_path, [".ply"], tmp_path / "a", 0.2) == (sorted(paths[1::2]), sorted(paths[::2]))


def test_split_files_follows_symlinks_once(tmp_path):
    create_empty_files(tmp_path, "root/a.ply", "elsewhere/b.ply")
    (tmp_path / "root/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/loop").symlink_to(tmp_path / "root")
    assert [path.name for path in split_files(tmp_path / "root", [".ply"], None, 0)[0]] == ["a.ply", "b.ply"]
