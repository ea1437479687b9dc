"""Resolution of codec ids to classes. Only installed YAML files name code; streams and models never do."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from pcc.codecs.base import Codec
from pcc.errors import ModelError
from pcc.utils.paths import get_resource_directory, list_plugin_config_directories


def list_codec_configs() -> dict[str, Path]:
    """Return the YAML file of each choice of `codec=`. As in Hydra, earlier directories take precedence."""
    return _find_configs([get_resource_directory("conf"), *list_plugin_config_directories()])


def _find_configs(directories: list[Path]) -> dict[str, Path]:
    return {
        path.stem: path
        for directory in reversed(directories)
        for path in sorted(directory.glob("codec/*.yaml"))
    }


def list_weightless_codecs() -> list[str]:
    """Return the ids of the codecs that need no weights, whose YAML files have `weightless: true`."""
    return [
        name
        for name, path in list_codec_configs().items()
        if _parse_yaml(path.read_bytes()).get("weightless")
    ]


def import_codec_class(name: str, training: bool = False) -> type[Codec]:
    """Import the class that a codec's YAML file names.

    Args:
        name: The codec id.
        training: Whether to use `codec._target_` even if the file has a `coding_class`.
    """
    configs = _find_configs([get_resource_directory("conf")])
    # Looking for plugins reads every installed package's metadata.
    if name not in configs and name not in (configs := list_codec_configs()):
        raise ModelError(f"the codec {name!r} is not installed; there are {', '.join(sorted(configs))}")
    config = _parse_yaml(configs[name].read_bytes())
    if "_target_" not in config.get("codec", {}):
        raise ModelError(f"{configs[name]} has no codec._target_")
    target = (not training and config.get("coding_class")) or config["codec"]["_target_"]
    module, _, attribute = target.rpartition(".")
    return getattr(import_module(module), attribute)


@cache
def _parse_yaml(text: bytes) -> dict[str, Any]:
    return yaml.safe_load(text)
