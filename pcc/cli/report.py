"""`pcc report`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from pcc.cli import options
from pcc.cli.stdio import parse_directory
from pcc.utils.paths import protect_outputs


def add_command(commands: Any) -> None:
    parser = options.add_parser(commands, "report", "write one report of several bench runs", run_report)
    add = parser.add_argument
    add("runs", type=Path, nargs="+", metavar="RUN", help="the directory of a bench run or of a multirun")
    add("--output", "-o", type=parse_directory, required=True, metavar="DIR", help="the report's directory")
    add(
        "--anchor",
        action="append",
        metavar="CURVE",
        help="a reference curve for BD-rates (default: the runs' anchors)",
    )
    add("--curves", nargs="+", default=[], metavar="CURVE", help="show only these curves, in this order")
    add(
        "--label",
        nargs=2,
        action="append",
        default=[],
        metavar=("CURVE", "LABEL"),
        help="show a curve under another name; may be repeated",
    )
    add(
        "--published",
        nargs="+",
        default=[],
        metavar="NAME",
        help="add these published curves, such as pcgcv2",
    )
    add(
        "--figure-size",
        type=float,
        nargs=2,
        metavar=("WIDTH", "HEIGHT"),
        help="the size of the rate-distortion figures in inches (default: 7.6 4.3)",
    )
    add(
        "--rate-scale",
        choices=("log", "linear"),
        default="log",
        help="the scale of the rate axis (default: log)",
    )
    options.add_force_option(parser)


def run_report(arguments: Namespace) -> None:
    from pcc.bench.bundle import read_config, to_name_list
    from pcc.bench.report.options import ReportOptions
    from pcc.bench.report.runs import find_runs
    from pcc.bench.report.writer import write_report
    from pcc.evaluation.results import SUITE_FILE

    directories = find_runs(arguments.runs)
    run_anchors = (
        name for path in directories for name in to_name_list(read_config(path / SUITE_FILE).get("anchors"))
    )
    width, height = arguments.figure_size or ReportOptions.figure_size
    report_options = ReportOptions(
        anchors=arguments.anchor or list(run_anchors),
        curves=arguments.curves,
        labels=dict(arguments.label),
        published=arguments.published,
        figure_size=(width, height),
        rate_scale=arguments.rate_scale,
    )
    with protect_outputs(arguments.force):
        write_report(directories, arguments.output, report_options)
    print(f"Wrote {arguments.output / 'report.html'}")
