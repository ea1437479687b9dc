"""`pcc crosscheck`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from pcc.cli import options
from pcc.cli.stdio import create_output_parser
from pcc.errors import PccError
from pcc.utils.paths import check_output_prefix, protect_outputs


def add_command(commands: Any) -> None:
    summary = "repeat a run from its directory, and compare the results"
    parser = options.add_parser(commands, "crosscheck", summary, run_crosscheck)
    add = parser.add_argument
    add("bundle", type=Path, help="the output directory of `pcc bench` or `pcc train`")
    add("--data", type=Path, metavar="DIR", help="where the test clouds are on this machine")
    add("--train", action="store_true", help="repeat the training too; this runs the bundle's configs")
    add("--train-data", type=Path, metavar="DIR", help="replaces the configs' data.root")
    add("--val-data", type=Path, metavar="DIR", help="replaces the configs' data.val_root")
    for name, default in (("--tolerance", (0.5, 0.02, 1)), ("--train-tolerance", (5, 0.5, 15))):
        add(
            name, type=float, nargs=3, default=default, metavar=("RATE", "PSNR", "OTHER"),
            help="the limits, in percent, dB and percent (default: {:g} {:g} {:g})".format(*default),
        )  # fmt: skip
    add("--trust-commands", action="store_true", help="run the command lines that the bundle holds")
    add("--csv", type=create_output_parser("csv"), metavar="FILE", help="write every check to this file")
    options.add_device_option(parser)
    options.add_force_option(parser)


def run_crosscheck(arguments: Namespace) -> None:
    from itertools import groupby

    from pcc.bench.crosscheck import Crosscheck, Tolerance
    from pcc.utils.tables import write_csv

    if arguments.csv:
        check_output_prefix(arguments.csv, b"subject,", arguments.force)
    crosscheck = Crosscheck(
        arguments.bundle,
        Tolerance(*arguments.tolerance),
        Tolerance(*arguments.train_tolerance) if arguments.train else None,
        arguments.data,
        arguments.train_data,
        arguments.val_data,
        arguments.trust_commands,
        arguments.device,
    )
    rows = []
    for subject, group in groupby(crosscheck.run_checks(), lambda check: check.subject):
        checks = list(group)
        details = [check.describe() for check in checks if check.difference or not check.passed]
        status = "ok  " if all(check.passed for check in checks) else "FAIL"
        print(f"{status} {subject}{'' if details else ': identical'}", *details, sep="\n       ", flush=True)
        rows += [check.to_row() for check in checks]
    if arguments.csv:
        with protect_outputs(arguments.force):
            write_csv(arguments.csv, rows)
    if failed_count := sum(not row["passed"] for row in rows):
        raise PccError(f"{arguments.bundle}: {failed_count} of {len(rows)} checks failed")
    print(f"All {len(rows)} checks passed.")
