"""`pcc models`."""

from argparse import Namespace
from typing import Any

from pcc.cli import options
from pcc.utils.tables import to_json


def add_command(commands: Any) -> None:
    options.add_json_option(options.add_parser(commands, "models", "list the pretrained models", run_models))


def run_models(arguments: Namespace) -> None:
    from pcc.codecs.checkpoint import list_models

    models = list_models()
    if arguments.json:
        print(to_json(models))
        return
    for model in (
        {"name": "NAME", "codec": "CODEC", "fingerprint": "WEIGHTS", "license": "LICENSE"},
        *models,
    ):
        weights = model["fingerprint"] or "(needs no weights)"
        print(f"{model['name']:<30}{model['codec']:<18}{weights:<20}{model['license'] or ''}".rstrip())
