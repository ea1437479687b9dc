"""`pcc recognise`."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from pcc.cli import options
from pcc.cli.stdio import create_output_parser
from pcc.errors import PccError, require_positive
from pcc.utils.paths import check_output_prefix, create_overwrite_error, protect_outputs

_DEFAULT_CODEC = "causal_octree"
_DESCRIPTORS = ["zernike", "light-field"]
_DEFAULT_GRID_SIZES = (
    64,
    32,
    16,
    8,
    4,
)  # steps across a shape. These suit any units, and any number of points.


def add_command(commands: Any) -> None:
    summary = "measure how well decoded shapes are recognized"
    parser = options.add_parser(commands, "recognise", summary, run_recognize, "recognize")
    add = parser.add_argument
    add(
        "input",
        type=Path,
        nargs="?",
        help="a directory with one subdirectory per class (default: six generated classes)",
    )
    add(
        "--output",
        type=create_output_parser("csv"),
        default=Path("recognition.csv"),
        help="the CSV file to write (default: %(default)s)",
    )
    add(
        "--descriptor",
        nargs="+",
        choices=_DESCRIPTORS,
        default=_DESCRIPTORS,
        help="the shape descriptors (default: both)",
    )
    add(
        "--classifier",
        choices=["nearest", "forest", "mlp"],
        default="nearest",
        help="the classifier (default: %(default)s)",
    )
    list_options: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--bpp", type=float, **list_options, help="rates of the default codec")
    add(
        "--model",
        **list_options,
        help=f"pretrained models' names, model files, gpcc, draco or {_DEFAULT_CODEC} (the default)",
    )
    add("--step", type=float, **list_options, help="code with each model at these steps, in the files' units")
    add(
        "--grid",
        type=int,
        **list_options,
        help="or with this many steps across a shape (default: 64 32 16 8 4)",
    )
    add(
        "--per-class",
        type=int,
        default=60,
        metavar="N",
        help="the number of generated shapes per class (default: %(default)s)",
    )
    add(
        "--seed",
        type=int,
        default=0,
        help="the seed of the shapes, split, rotations and classifier (default: 0)",
    )
    options.add_force_option(parser)


def run_recognize(arguments: Namespace) -> None:
    from pcc.recognition.accuracy import evaluate_accuracy
    from pcc.recognition.examples import generate_examples, load_examples
    from pcc.utils.tables import write_csv

    output, seed = arguments.output, arguments.seed
    if output.suffix.lower() != ".csv" or not output.parent.is_dir():
        raise PccError(f"{output}: the output must be a .csv file in a directory that exists")
    if arguments.per_class < 2 or not 0 <= seed < 2**32:
        raise PccError("--per-class must be at least 2, and --seed from 0 to 2^32 - 1")
    codings = _create_codings(arguments)
    if output.is_file() and not arguments.force:
        _check_existing_table(arguments, codings)
    examples = (
        load_examples(arguments.input, seed)
        if arguments.input
        else generate_examples(arguments.per_class, seed)
    )
    rows = evaluate_accuracy(examples, codings, arguments.descriptor, arguments.classifier, seed)
    print(f"{rows[0]['shapes']} test shapes, {len(examples) - rows[0]['shapes']} for training")
    print(f"{'descriptor':<13}{'codec':<28}{'rate':<12}{'bpp':>8}{'accuracy':>10}  95% interval")
    for row in rows:
        bpp = f"{row['bpp']:.4f}" if row["bpp"] else ""
        print(
            f"{row['descriptor']:<13}{row['codec']:<27} {row['rate']:<12}{bpp:>8}{row['accuracy']:>10.1%}"
            f"  {row['accuracy_low']:.1%} to {row['accuracy_high']:.1%}"
        )
    with protect_outputs(arguments.force):  # last, so that an overwrite error does not hide the results
        write_csv(output, rows)


def _check_existing_table(arguments: Namespace, codings: list[Any]) -> None:
    """Reject, before any work, a table whose rows are not the ones that this run writes."""
    from pcc.utils.csv_input import read_csv

    columns = ["descriptor", "classifier", "codec", "rate"]
    rate_points = [("original", ""), *((coding.codec, coding.rate) for coding in codings)]
    expected_keys = [
        [name, arguments.classifier, *point] for name in arguments.descriptor for point in rate_points
    ]
    check_output_prefix(arguments.output, ",".join(columns).encode(), force=False)
    if [[row[column] for column in columns] for row in read_csv(arguments.output, columns)] != expected_keys:
        raise create_overwrite_error(arguments.output)


def _create_codings(arguments: Namespace) -> list[Any]:
    """Return the default codec at each bpp, and then each named codec at each step and grid size."""
    from pcc.anchors.draco import Draco
    from pcc.anchors.gpcc import Gpcc
    from pcc.codecs.checkpoint import load_model
    from pcc.coder import ModelCoder
    from pcc.recognition.accuracy import CodecSetting

    codings = [
        CodecSetting(_DEFAULT_CODEC, f"{bpp:g} bpp", partial(ModelCoder, bpp=require_positive("bpp", bpp)))
        for bpp in arguments.bpp
    ]
    codec_factories: dict[str, Any] = {_DEFAULT_CODEC: ModelCoder, "draco": Draco, "gpcc": Gpcc}
    scales = [("step", step) for step in arguments.step] + [("grid", grid) for grid in arguments.grid]
    if not (scales or codings or arguments.model):
        scales = [("grid", grid) for grid in _DEFAULT_GRID_SIZES]
    for option_name, value in scales:
        require_positive(f"--{option_name}", value)
    for name in arguments.model or [_DEFAULT_CODEC] * bool(scales):
        codec_factory = codec_factories.get(name) or partial(ModelCoder, load_model(name))
        scaled_codings = [
            CodecSetting(name, f"{option_name} {value:g}", codec_factory, **{option_name: value})
            for option_name, value in scales
        ]
        codings += scaled_codings or [CodecSetting(name, "", codec_factory)]
    return codings
