"""`pcc study`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pcc.cli import options
from pcc.cli.stdio import create_input_parser, create_output_parser, parse_directory
from pcc.errors import PccError, prefix_errors, require_positive
from pcc.evaluation.results import Row
from pcc.utils.csv_input import read_csv
from pcc.utils.paths import protect_outputs
from pcc.utils.tables import write_csv

_METRIC_COLUMNS = ("pcqm", "pointssim", "p2d", "pcm_rr", "lost_share")  # and every PSNR


def add_command(commands: Any) -> None:
    study = commands.add_parser("study", help="prepare and analyze a subjective test")
    steps = study.add_subparsers(required=True, metavar="STEP")
    prepare = options.add_parser(
        steps, "prepare", "make videos, playlists and a vote sheet from a bench run", run_prepare
    )
    add = prepare.add_argument
    add("bench", type=Path, help="the output_dir of a bench with save_decoded=true")
    add("output", type=parse_directory, help="the output directory")
    add(
        "--viewers",
        type=options.create_integer_parser(1, 1000),
        default=16,
        help="the number of playlists (default: 16)",
    )
    add("--codecs", nargs="+", metavar="NAME", help="the codecs to include (default: all)")
    add("--clouds", nargs="+", metavar="NAME", help="the clouds to include (default: all)")
    add("--training", metavar="NAME", help="a cloud to keep for training (default: train on the test's)")
    add(
        "--colour-coder", "--color-coder", choices=["pcc", "gpcc"], default="pcc",
        help="for results without color; the published protocol uses gpcc, which needs tmc3 (default: pcc)",
    )  # fmt: skip
    add(
        "--qp", type=options.create_integer_parser(4, 51), nargs="+", default=[46, 40, 34, 28, 22],
        help="color QPs, assigned along each curve from its lowest rate up (default: 46 40 34 28 22)",
    )  # fmt: skip
    add(
        "--metrics",
        default="yuv,pcqm,pointssim,p2d,pcm_rr,lost",
        help="metrics in addition to D1 and D2 (default: %(default)s)",
    )
    add("--lossy-video", action="store_true", help="write small, lossy videos, for a pilot study")
    add("--seed", type=int, default=0, help="the seed of the playlists (default: 0)")
    options.add_frames_option(prepare)
    options.add_view_options(prepare, size=960)

    analyze = options.add_parser(
        steps, "analyse", "compute MOS from votes, and correlate metrics", run_analyze, "analyze"
    )
    analyze.add_argument("study", type=Path, help="the output directory of `pcc study prepare`")
    analyze.add_argument(
        "votes", type=Path, nargs="*", help="CSV files of votes (default: the study's votes.csv)"
    )

    correlate = options.add_parser(
        steps, "correlate", "correlate metrics with MOS in any table", run_correlate
    )
    add = correlate.add_argument
    add("table", type=create_input_parser("csv"), help="a CSV file with the columns mos and mos_ci")
    add("metrics", nargs="+", type=str.lower, metavar="COLUMN", help="the columns that hold metrics")
    add("--by", nargs="+", type=str.lower, default=[], metavar="COLUMN", help="also report for each value")
    add("--exclude", nargs="+", default=[], metavar="COLUMN=VALUE", help="rows to exclude")
    add("--output", type=create_output_parser("csv"), help="a .csv file, which also has the intervals")

    for add in (analyze.add_argument, correlate.add_argument):
        add("--fit", choices=["free", "pinned"], default="free", help="pinned fixes the logistic's two ends")
        add("--hold-out", type=str.lower, metavar="COLUMN", help="predict each value's rows from the others")
        add(
            "--rmse",
            choices=["corrected", "plain", "normalised"],
            default="corrected",
            help="the definition of RMSE (default: corrected)",
        )
        add(
            "--outlier-width",
            type=float,
            default=1,
            help="the outlier threshold, in half-widths of a MOS's confidence interval (default: 1)",
        )
    for parser in (prepare, analyze, correlate):
        options.add_force_option(parser)


def run_prepare(arguments: Namespace) -> None:
    from pcc.evaluation.results import read_measured_rows
    from pcc.metrics.comparison import parse_metric_names
    from pcc.subjective.stimuli import plan_stimuli
    from pcc.subjective.study import Study
    from pcc.utils.threads import limit_threads

    metrics = parse_metric_names(arguments.metrics)
    results = read_measured_rows(arguments.bench)
    with prefix_errors(arguments.bench):
        clouds = arguments.clouds and [*arguments.clouds, *filter(None, [arguments.training])]
        for column, requested in (("codec", arguments.codecs), ("cloud", clouds)):
            available_names = dict.fromkeys(row[column] for row in results)
            if unknown_names := set(requested or ()) - available_names.keys():
                raise PccError(
                    f"it has no {column} {min(unknown_names)!r}; there are: {', '.join(available_names)}"
                )
            results = [row for row in results if not requested or row[column] in requested]
        if not results:
            raise PccError("it has no measured rows")
        stimuli = plan_stimuli(results, arguments.qp)
    study = Study(
        viewers=arguments.viewers,
        training_content=arguments.training,
        seed=arguments.seed,
        color_codec=arguments.colour_coder,
        metrics=[name for name in metrics if name not in ("d1", "d2")],
        columns=arguments.columns,
        view=options.get_view_settings(arguments),
        frames=arguments.frames,
        lossless=not arguments.lossy_video,
    )
    with limit_threads(arguments.threads):
        study.prepare(stimuli, arguments.output, arguments.force)
    print(
        f"Wrote playlists for {arguments.viewers} viewers. Their votes go in {arguments.output / 'votes.csv'}"
    )


def run_analyze(arguments: Namespace) -> None:
    from pcc.subjective.correlation import compute_correlations
    from pcc.subjective.plots import plot_mos
    from pcc.subjective.stimuli import REFERENCE
    from pcc.subjective.votes import compute_mos, read_votes

    directory, method = arguments.study, _get_method(arguments)
    sheets = arguments.votes or [directory / "votes.csv"]
    for sheet in sheets:
        for name in ("mos.csv", "correlation.csv"):
            options.require_distinct_files(sheet, directory / name)
    columns = ["stimulus", "content", "codec", "bpp", "geometry_bpp", *filter(None, [arguments.hold_out])]
    stimuli = read_csv(directory / "stimuli.csv", columns)
    votes = read_votes(sheets, [row["stimulus"] for row in stimuli])
    rows: list[Row] = [
        row | compute_mos(stimulus_votes)
        for row in stimuli
        if len(stimulus_votes := list(votes[row["stimulus"]].values())) > 1
    ]
    if not rows:
        raise PccError(f"{sheets[0]}: no stimulus has two votes; fill in the column vote")
    print(f"{sum(row['votes'] for row in rows)} votes on {len(rows)} stimuli")
    if len(rows) < len(stimuli):
        print(f"{len(stimuli) - len(rows)} more have fewer than two votes, and are left out")
    coded_rows, table = [row for row in rows if row["codec"] != REFERENCE], []
    for metric in (name for name in stimuli[0] if name.endswith("_psnr") or name in _METRIC_COLUMNS):
        try:
            table += compute_correlations(
                coded_rows, metric, method, ("codec", "content"), arguments.hold_out
            )
        except PccError as error:  # the MOS are still valid
            print(f"{metric} has no correlation: {error}")
    with protect_outputs(arguments.force):
        write_csv(directory / "mos.csv", rows)
        write_csv(directory / "correlation.csv", table)
        plot_mos(directory / "mos.png", rows, "bpp")
        plot_mos(directory / "mos-geometry.png", rows, "geometry_bpp")
    _print_correlations([row for row in table if row["by"] == "all"])
    print(f"Wrote mos.csv, mos.png, mos-geometry.png and correlation.csv in {directory}")


def run_correlate(arguments: Namespace) -> None:
    from pcc.subjective.correlation import compute_correlations

    method, table = _get_method(arguments), []
    if arguments.output:
        options.require_distinct_files(arguments.table, arguments.output)
    excluded = [
        (name.lower(), value) for name, _, value in (text.partition("=") for text in arguments.exclude)
    ]
    labels = [*arguments.by, *filter(None, [arguments.hold_out]), *dict(excluded)]
    rows = read_csv(arguments.table, ["mos", "mos_ci", *arguments.metrics, *labels])
    with prefix_errors(arguments.table):
        for name, value in excluded:
            if all(row[name] != value for row in rows):
                raise PccError(f"no row has {name}={value}")
        rows = [row for row in rows if all(row[name] != value for name, value in excluded)]
        for metric in arguments.metrics:
            with prefix_errors(metric):
                table += compute_correlations(rows, metric, method, arguments.by, arguments.hold_out)
    if arguments.output:
        with protect_outputs(arguments.force):
            write_csv(arguments.output, table)
    _print_correlations(table)


def _get_method(arguments: Namespace) -> Any:
    from pcc.subjective.correlation import CorrelationMethod

    return CorrelationMethod(
        arguments.fit, arguments.rmse, require_positive("the outlier width", arguments.outlier_width)
    )


def _print_correlations(table: Sequence[Row]) -> None:
    names = ["metric", *(f"{row['metric']} {row['group']}" for row in table)]
    width = max(map(len, names))
    print(f"{'metric':<{width}}     n     PCC   SROCC    RMSE      OR")
    for name, row in zip(names[1:], table, strict=True):
        statistics = "".join(f"{row[key]:>8.3f}" for key in ("pcc", "srocc", "rmse", "outliers"))
        print(f"{name:<{width}}{row['n']:>6}{statistics}")
