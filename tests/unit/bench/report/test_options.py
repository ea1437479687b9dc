import pytest

from pcc.bench.report.figures import assign_curve_styles, plot_rate_distortion
from pcc.bench.report.groups import group_results
from pcc.bench.report.options import ReportOptions, select_curves
from pcc.errors import PccError
from tests.helpers.bench_runs import create_curve

ROWS = [
    *create_curve("anchor"),
    *create_curve("ours"),
    *create_curve("other"),
    *create_curve("paper (published)", status="published"),
]


def test_options_set_curves_labels_size_and_scale():
    options = ReportOptions(
        anchors=["anchor"],
        curves=["paper", "ours"],
        labels={"paper": "Theirs", "ours": "Ours", "anchor": "G-PCC"},
        figure_size=(3.5, 2.8),
        rate_scale="linear",
    )
    selection = select_curves(ROWS, options)
    assert selection.anchors == ["G-PCC"]
    assert {row["codec"] for row in selection.rows} == {"Theirs (published)", "Ours", "G-PCC"}
    styles = assign_curve_styles(selection.rows, selection.drawn_curves)
    figure = plot_rate_distortion(group_results(selection.rows)[0][0], "d1_psnr", styles, options)
    assert [text.get_text() for text in figure.legends[0].texts] == ["Theirs (published)", "Ours"]
    assert (tuple(figure.get_size_inches()), figure.axes[0].get_xscale()) == ((3.5, 2.8), "linear")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"curves": ["nope"]}, "names 'nope', but the curves are anchor, ours"),
        ({"labels": {"nope": "x"}}, "names 'nope'"),
        ({"labels": {"ours": "other"}}, "two curves the name 'other'"),
        ({"figure_size": (800, 600)}, "inches"),
        ({"figure_size": (float("nan"), 3)}, "inches"),
        ({"rate_scale": "sqrt"}, "log or linear"),
    ],
)
def test_options_reject_invalid_value(settings, message):
    with pytest.raises(PccError, match=message):
        select_curves(ROWS, ReportOptions(**settings))
