import pytest

from pcc.bench.report.comparisons import compare_curves
from pcc.bench.report.groups import group_results
from pcc.bench.report.runs import merge_runs
from pcc.bench.report.seeds import label_replicates
from tests.helpers.bench_runs import create_curve, write_run


def group_sweep(tmp_path, curve_names, learning_rates=(1, 1, 1)):
    """Three seeds at three rates on two clouds, with 50, 60 and 70% of the anchor's rate."""
    rows, configs = [], {}
    for cloud in "ab":
        rows += create_curve("anchor", cloud=cloud)
        for seed, name in enumerate(curve_names):
            for row in create_curve(name, 0.5 + seed / 10, cloud=cloud):
                weights = f"{row['rate']}-{seed}"
                configs[weights] = {"rate": row["rate"], "lr": learning_rates[seed], "seed": seed}
                configs[weights] |= {"data": {"seed": seed}, "output_dir": weights}
                rows.append(
                    row
                    | {"weights": weights, "rate": f"{row['rate']} #{seed}", "settings": {"model": weights}}
                )
    runs = merge_runs([write_run(tmp_path / "run", rows, configs)])
    label_replicates(runs)
    return group_results(runs.rows)[0]


@pytest.mark.parametrize("curve_names", [["ours"] * 3, ["ours", "seed1", "seed2"]])
def test_seeds_become_mean_and_standard_deviation(tmp_path, curve_names):
    for group in group_sweep(tmp_path, curve_names):
        points = [row for row in group.rate_points if row["codec"] != "anchor"]
        assert [(row["codec"], row["rate"], row["seeds"]) for row in points] == [
            ("ours", f"r{index}", 3) for index in range(3)
        ]
        assert (points[0]["bpp"], points[0]["bpp_std"]) == pytest.approx((0.06, 0.01))
        result = compare_curves(group, "d1_psnr", "anchor")["ours"]
        assert (result.rate, result.rate_std) == pytest.approx((-40, 10))


def test_different_training_configs_are_not_averaged(tmp_path):
    mean_group, *_ = group_sweep(tmp_path, ["ours", "ours", "ablation"], learning_rates=(1, 1, 2))
    results = compare_curves(mean_group, "d1_psnr", "anchor")
    assert {name: result.rate for name, result in results.items()} == pytest.approx(
        {"ours": -45, "ablation": -30}
    )
    assert results["ablation"].rate_std is None
