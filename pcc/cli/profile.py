"""`pcc profile`."""

from argparse import Namespace
from typing import Any

import pcc
from pcc.cli import options
from pcc.cli.stdio import create_input_parser
from pcc.errors import prefix_errors
from pcc.utils.tables import to_json


def add_command(commands: Any) -> None:
    parser = options.add_parser(
        commands, "profile", "count a model's parameters, MACs, time and memory", run_profile
    )
    parser.add_argument("model", help="a pretrained model's name or a model file")
    parser.add_argument("cloud", type=create_input_parser(), help="the cloud to code")
    options.add_step_option(parser)
    options.add_columns_option(parser)
    options.add_format_option(parser)
    options.add_codec_options(parser)
    options.add_json_option(parser)


def run_profile(arguments: Namespace) -> None:
    from pcc.evaluation.profiler import profile_model
    from pcc.utils.threads import limit_threads

    cloud, model = pcc.read(arguments.cloud, arguments.columns), options.load_selected_model(arguments)
    with prefix_errors(arguments.cloud), limit_threads(arguments.threads):
        report = profile_model(model, cloud, step=arguments.step, options=dict(arguments.option))
    if arguments.json:
        print(to_json(report))
        return
    print(
        f"{report['codec']} on {report['device']} ({report['threads']} threads), {report['points']:,} points"
    )
    print(f"{report['parameters']:,} parameters, and {report['prior_parameters']:,} in priors")
    for phase in ("encode", "decode"):
        layers = report[phase]["layers"]
        total = report[phase] | {"name": "total", "parameters": sum(layer["parameters"] for layer in layers)}
        print(f"\n{phase:<36}{'parameters':>12}{'MACs/point':>14}{'ms':>10}{'peak MB':>10}")
        for row in (*layers, total):
            print(
                f"{row['name']:<36}{row['parameters']:>12,}{row['macs_per_point']:>14,.1f}"
                f"{1000 * row['seconds']:>10.1f}{row['peak_memory_mb']:>10.0f}"
            )
