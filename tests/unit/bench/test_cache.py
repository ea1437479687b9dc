from pcc.bench.cache import PACKAGES_EXCLUDED_FROM_HASH, list_hashed_sources
from tests.helpers.paths import REPOSITORY_ROOT

PACKAGE_ROOT = REPOSITORY_ROOT.resolve() / "pcc"


def test_excluded_packages_exist():
    assert [
        name for name in PACKAGES_EXCLUDED_FROM_HASH if not (PACKAGE_ROOT / name / "__init__.py").is_file()
    ] == []


def test_source_hash_covers_coding_and_metrics_but_not_presentation():
    paths = {path.resolve().relative_to(PACKAGE_ROOT).as_posix() for path in list_hashed_sources("pcc")}
    assert {"pipeline/config.py", "metrics/comparison.py", "anchors/gpcc.py", "bench/runner.py"} <= paths
    assert paths.isdisjoint({"cli/main.py", "bench/report/figures.py", "training/run.py"})
