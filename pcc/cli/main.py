"""The `pcc` command line.

Each command's module holds its options and its handler. Handlers import NumPy, Numba and torch themselves,
so that `pcc --help` and `pcc info` start at once.
"""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from pcc.cli import (
    crosscheck,
    decode,
    encode,
    import_model,
    info,
    maps,
    metrics,
    models,
    profile,
    recognize,
    render,
    report,
    study,
    upsample,
    verify,
)
from pcc.cli.signals import TERMINATION_SIGNALS, exit_on_signals
from pcc.cli.stdio import connect_standard_streams
from pcc.errors import PccError
from pcc.utils.dependencies import require_framework

_COMMAND_MODULES = (
    *(encode, decode, verify, upsample, info, metrics, profile, models, import_model),
    *(report, crosscheck, render, maps, study, recognize),
)
_HYDRA_PROGRAMS = {
    "train": "train a codec from Hydra configs (see `pcc train --help`)",
    "infer": "encode, decode and evaluate a file or directory (see `pcc infer --help`)",
    "bench": "run a suite of clouds, codecs and rates, and write its report (see `pcc bench --help`)",
}

# Collecting Numba's objects at exit takes a tenth of a small file's time. With torch, freezing reports leaks.
atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())


class _VersionAction(argparse.Action):
    """Unlike argparse's own action, this reads the package metadata only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"pcc {version('pcc-lightning')}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `pcc` command with `arguments`, by default those of the process, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments and arguments[0] in _HYDRA_PROGRAMS:
            _run_hydra_program(arguments[0], arguments[1:])
        else:
            parsed_arguments = create_parser().parse_args(arguments)
            with (
                require_framework(),
                exit_on_signals(TERMINATION_SIGNALS),
                connect_standard_streams(parsed_arguments),
            ):
                parsed_arguments.handler(parsed_arguments)
            sys.stdout.flush()
    except PccError as error:
        print(f"pcc: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


@require_framework()
def _run_hydra_program(program: str, arguments: list[str]) -> None:
    from pcc.cli.experiments import run_program

    # Lightning relies on KeyboardInterrupt to stop the other ranks, and that removes temporary files too.
    signal_numbers = [
        number for number in TERMINATION_SIGNALS if (program, number) != ("train", signal.SIGINT)
    ]
    with exit_on_signals(signal_numbers):
        run_program(program, arguments)


def create_parser() -> argparse.ArgumentParser:
    """Return the parser of every command. The Hydra programs parse their own arguments."""
    parser = argparse.ArgumentParser("pcc", description="Learned point cloud compression.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in _COMMAND_MODULES:
        module.add_command(commands)
    for name, summary in _HYDRA_PROGRAMS.items():
        commands.add_parser(name, help=summary)
    return parser
